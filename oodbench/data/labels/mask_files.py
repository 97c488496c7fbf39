"""Tells masks from photographs by their names, and finds the image that each belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from oodbench.data.images.masks import JPEG_SUFFIXES, looks_like_a_mask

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
    found: dict[Path, Path] = {}
    for files in by_stem.values():
        if len(files) > 1:
            masks = [file for file in files if file.suffix.lower() not in JPEG_SUFFIXES and looks_like_a_mask(file)]
            if photographs := [file for file in files if file not in masks]:
                found |= dict.fromkeys(masks, photographs[0])
    for stem, files in by_stem.items():
        base = without_ending(stem.name)
        if base not in ("", stem.name) and (owners := by_stem.get(stem.with_name(base))):
            found |= dict.fromkeys(files, found.get(owners[0], owners[0]))
    return found
