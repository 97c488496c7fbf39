"""The metrics of heat maps: how well they find the defects within images. All arrays are N×H×W."""

import numpy as np
from scipy import ndimage

from oodbench.contract.metrics import Metric

PRO_UP_TO = 0.3  # the false-positive rate at which AUPRO's curve ends
_NEIGHBOURS_IN_AN_IMAGE = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))


def pixel_auroc(is_defect: np.ndarray, heat: np.ndarray, is_counted: np.ndarray) -> float:
    """Returns the chance that a defective pixel is hotter than a clean one."""
    first, last = _found_between(is_defect, heat, is_counted)
    return float(1 - (first + last).mean() / 2)


def aupro(is_defect: np.ndarray, heat: np.ndarray, is_counted: np.ndarray) -> float:
    """Returns the area under the per-region overlap (Bergmann et al. 2021): each connected defect counts the same."""
    first, last = _found_between(is_defect, heat, is_counted)
    # A pixel's own curve rises from 0 to 1 between its two rates, and then stays at 1.
    rising = np.minimum(last, PRO_UP_TO) - np.minimum(first, PRO_UP_TO)
    under_rise = rising**2 / (2 * np.maximum(last - first, np.finfo(float).tiny))
    areas = under_rise + np.maximum(PRO_UP_TO - last, 0)
    labelled, region_count = ndimage.label(is_defect, _NEIGHBOURS_IN_AN_IMAGE)
    regions = labelled[is_defect]
    region_sizes = np.bincount(regions)[regions]
    return float((areas / region_sizes).sum() / region_count / PRO_UP_TO)


def _found_between(is_defect: np.ndarray, heat: np.ndarray, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the two false-positive rates between which each defective pixel is found. They differ only in a tie."""
    clean = np.sort(heat[is_counted & ~is_defect])
    defective = heat[is_defect]
    first = 1 - np.searchsorted(clean, defective, "right") / len(clean)
    last = 1 - np.searchsorted(clean, defective, "left") / len(clean)
    return first, last


METRICS = {
    "pixel_auroc": Metric(pixel_auroc, "Pixel AUROC", "heat_maps", interval=None),
    "aupro": Metric(aupro, "AUPRO", "heat_maps", interval=None),
}
