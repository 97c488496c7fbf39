"""Tells masks from photographs by their names, and finds the image that each belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from oodbench.data.images.formats import JPEG
from oodbench.data.images.masks import looks_like_a_mask

_ENDING = re.compile(r"[_. -](mask|gt|label|seg)[_-]?\d*$", re.IGNORECASE)


def without_ending(name: str) -> str:
    """Returns `007` for `007_mask`, `007_GT` or `007_mask2`."""
    return _ENDING.sub("", name)


def masks_beside(images: Sequence[Path]) -> dict[Path, Path]:
    """Returns the files that are masks of an image in their own folder, each with that image.

    Such a mask has the image's name with an ending such as `_mask`; or the same name, another format and no texture.
    """
    by_stem = defaultdict(list)
    for image in images:
        by_stem[image.with_suffix("")].append(image)
    image_of_mask: dict[Path, Path] = {}
    for namesakes in by_stem.values():
        image_of_mask |= _masks_among_namesakes(namesakes)
    for stem, files in by_stem.items():
        shorter = without_ending(stem.name)
        if shorter not in ("", stem.name) and stem.with_name(shorter) in by_stem:
            image = by_stem[stem.with_name(shorter)][0]
            image = image_of_mask.get(image, image)  # the first file of that name may be a mask itself
            image_of_mask |= dict.fromkeys(files, image)
    return image_of_mask


def _masks_among_namesakes(files: Sequence[Path]) -> dict[Path, Path]:
    """Returns the masks among files that differ only in their suffix, each with the first photograph among them."""
    if len(files) == 1:
        return {}
    masks = [file for file in files if file.suffix.lower() not in JPEG.suffixes and looks_like_a_mask(file)]
    photographs = [file for file in files if file not in masks]
    return dict.fromkeys(masks, photographs[0]) if photographs else {}
