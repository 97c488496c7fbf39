"""The images that samples were decoded from, as a bundle would be handed them."""

from collections.abc import Iterator

import numpy as np

from oodbench.data.images.preprocess import Region
from oodbench.data.sample_store import SampleStore
from oodbench.data.samples import Samples
from oodbench.line.judging.inputs import Part


def originals(*sets: Samples) -> Iterator[Part]:
    """Yields each sample's whole image, not yet opened, with its feature, template and box."""
    for samples in sets:
        for position in range(len(samples)):
            yield _original(samples, position)


def _original(samples: Samples, position: int) -> Part:
    assert isinstance(samples.store, SampleStore)
    image = samples.store.item(samples.positions[position])
    box = None
    if isinstance(image, Region):
        box = image.box
        image = image.item
    details = samples.details
    feature = details.features[details.feature[position]] if details and details.features else None
    template = details.templates[details.template[position]] if details and details.templates else None
    return Part(image, feature, template, box, str(samples.ids[position]))


def evenly(samples: Samples, most: int) -> Samples:
    """Returns at most so many samples, evenly spaced and in their order."""
    return samples[np.linspace(0, len(samples) - 1, min(most, len(samples))).round().astype(int)]
