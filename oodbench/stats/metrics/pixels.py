"""How well heat maps find the defects within images."""

import numpy as np
from scipy import ndimage

PRO_UP_TO = 0.3  # false-positive rate


def pixel_metrics(maps: np.ndarray, masks: np.ndarray, counted: np.ndarray | None = None) -> dict[str, float]:
    """Returns pixel AUROC, and AUPRO (Bergmann et al. 2021), in which every connected defect counts the same.

    `counted` marks the pixels that are not ignored.
    """
    within_an_image = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    regions, count = ndimage.label(masks, within_an_image)
    is_clean = ~masks if counted is None else counted & ~masks
    clean, values, regions = np.sort(maps[is_clean]), maps[masks], regions[masks]
    # As the threshold falls, a defective pixel is found between these two false-positive rates; they differ in a tie.
    first, last = (1 - np.searchsorted(clean, values, side) / len(clean) for side in ("right", "left"))
    tied = np.minimum(last, PRO_UP_TO) - np.minimum(first, PRO_UP_TO)
    areas = np.maximum(PRO_UP_TO - last, 0) + tied**2 / (2 * np.maximum(last - first, 1e-300))
    return {
        "pixel_auroc": float(1 - (first + last).mean() / 2),
        "aupro": float((areas / np.bincount(regions)[regions]).sum() / count / PRO_UP_TO),
    }
