"""Tells the N×H×W×C maps of models such as Swin from the usual N×C×H×W."""

from collections.abc import Callable

import torch
from torch import Tensor


def are_last(layer: Callable[[Tensor], Tensor], image: Tensor) -> bool:
    """Returns whether the channels come last in what `layer` gives for this batch of one image."""
    maps = layer(image)
    if maps.ndim != 4 or not _has_proportions(maps.shape[1], maps.shape[2], image):
        return False
    if not _has_proportions(maps.shape[2], maps.shape[3], image):
        return True
    # The shape fits both. Changing a corner of the image changes the first rows and columns, but any channel.
    height, width = image.shape[2:]
    changed = image.clone()
    changed[..., : height // 4 + 1, : width // 4 + 1] += 1
    change = (layer(changed) - maps).abs()[0]
    return _share_of_first_half(change.sum((1, 2))) > _share_of_first_half(change.sum((0, 1)))


def _has_proportions(rows: int, columns: int, image: Tensor) -> bool:
    height, width = image.shape[2:]
    return abs(rows * width - columns * height) < max(height, width)


def _share_of_first_half(values: Tensor) -> float:
    return float(torch.nan_to_num(values[: len(values) // 2].sum() / values.sum()))
