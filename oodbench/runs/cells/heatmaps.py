"""Computes the pixel metrics of a cell, while its masks are at hand."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oodbench.data.folds.splits import Fold
from oodbench.data.images.framing import IGNORED
from oodbench.data.images.tiles import shrink
from oodbench.data.samples import Samples
from oodbench.set_names import ID_SET
from oodbench.stats.metrics.pixels import pixel_metrics


def measure(fold: Fold, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    maps, masks = arrays.get(f"maps/{ID_SET}"), fold.tests[ID_SET].masks
    if maps is None or masks is None:
        return {}
    levels = np.concatenate([_mask_like(masks[row : row + 1], maps) for row in range(len(masks))])
    defective, counted = levels > IGNORED, levels != IGNORED
    if not defective.any() or defective[counted].all():
        return {}
    return {"pixel_metrics": pixel_metrics(maps, defective, counted)}


def _mask_like(masks: Samples, maps: np.ndarray) -> np.ndarray:
    """Returns the masks at the size of the heat maps, which is smaller than theirs for large, tiled images."""
    levels = masks.read()[:, 0]
    return levels if levels.shape[1:] == maps.shape[1:] else shrink(levels)
