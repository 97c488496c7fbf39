"""The thresholds that the page's slider can take for one detector."""

from typing import Any

import numpy as np

from oodbench.stats import score_levels

_FEWEST_DIGITS = 5
_MOST_DIGITS = 15
_MOST_DECIMALS = 22  # 1e22 is the last power of ten that a float holds exactly


def slider_scale(
    scores: np.ndarray, is_ood: np.ndarray, calibrated: float | None, limit: int, false_alarm: float
) -> dict[str, Any]:
    """Returns at most `limit` thresholds, and which of them start the page and bound the histogram's bins.

    The page starts at `calibrated`. Without that, it starts where the test scores give the rate `false_alarm`.
    """
    good = scores[~is_ood]
    bad = scores[is_ood]
    start = calibrated
    if start is None:
        start = float(np.quantile(good, 1 - false_alarm, method="inverted_cdf"))
    edges = score_levels.histogram_edges(good, bad, [start])
    thresholds = score_levels.choose_thresholds(good, bad, np.append(edges, start), limit)
    return {
        "thresholds": _shortened(thresholds, scores).tolist(),
        "edges": score_levels.levels(edges, thresholds).tolist(),
        "start": int(np.searchsorted(thresholds, start)),
        "calibrated": calibrated is not None,
        "complete": bool(np.isin(scores, thresholds).all()),
    }


def _shortened(thresholds: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rounds each threshold up to as few digits as keep it below the next score and threshold.

    So the page can print a threshold whole, and the printed number gives the printed counts.
    """
    stops = np.append(np.unique(np.concatenate([thresholds, scores])), np.inf)
    ceilings = stops[np.searchsorted(stops, thresholds, "right")]
    exponents = np.floor(np.log10(np.abs(thresholds), out=np.zeros(len(thresholds)), where=thresholds != 0))
    short = thresholds.copy()
    for digits in reversed(range(_FEWEST_DIGITS, _MOST_DIGITS + 1)):
        decimals = np.clip(digits - 1 - exponents, 0, _MOST_DECIMALS)
        rounded = np.ceil(thresholds * 10**decimals) / 10**decimals
        short = np.where((thresholds <= rounded) & (rounded < ceilings), rounded, short)
    return short
