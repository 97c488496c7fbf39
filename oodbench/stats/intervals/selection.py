"""Intervals for a row that was picked from several because of its own result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from oodbench.stats.intervals.delong import TAIL

LEAST_AUROC = 0.525  # a twentieth of the way from guessing to perfect; less is of no use, however certain


def beats_guessing(result: Mapping[str, Any], choices: int) -> bool:
    """Tells whether the AUROC of a row that was picked from `choices` is surely enough above guessing."""
    return allowing_for_choice(result, choices)["ci_low"] > LEAST_AUROC


def allowing_for_choice(result: Mapping[str, Any], choices: int, is_share: bool = True) -> dict[str, Any]:
    """Returns a row of results.csv with a 95% interval that holds whichever of `choices` rows was picked.

    The best of many rows is also the luckiest. By Bonferroni's rule each interval may leave out only 1 / `choices` of
    the usual tail, so its arms grow by the ratio of the two quantiles of Student's t: about 1.55 for 20 rows.
    """
    if choices < 2:
        return dict(result)
    freedom = max(min(result["n_id"], result["n_ood"]) - 1, 1)
    stretch = special.stdtrit(freedom, TAIL / choices) / special.stdtrit(freedom, TAIL)
    value = result["value"]
    low = value - stretch * (value - result["ci_low"])
    high = value + stretch * (result["ci_high"] - value)
    if is_share and 0 <= value <= 1:
        low, high = np.clip([low, high], 0, 1)
    return {**result, "ci_low": float(low), "ci_high": float(high)}
