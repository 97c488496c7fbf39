"""The images that samples were decoded from, as a bundle would be handed them."""

from collections.abc import Iterator

import numpy as np

from oodbench.data.images.preprocess import Region
from oodbench.data.pixels import Pixels
from oodbench.data.samples import Samples
from oodbench.line.judging.inputs import Part


def originals(samples: Samples) -> Iterator[Part]:
    """Yields each sample's whole image, not yet opened, with its feature, template and box."""
    pixels, details = samples.file, samples.details
    for position, row in enumerate(samples.rows):
        assert isinstance(pixels, Pixels)
        item, box = pixels.item(row), None
        if isinstance(item, Region):
            item, box = item.item, item.box
        feature = details.features[details.feature[position]] if details and details.features else None
        template = details.templates[details.template[position]] if details and details.templates else None
        yield Part(item, feature, template, box, str(samples.ids[position]))


def evenly(samples: Samples, most: int) -> Samples:
    """Returns at most so many samples, evenly spaced and in their order."""
    return samples[np.linspace(0, len(samples) - 1, min(most, len(samples))).round().astype(int)]
