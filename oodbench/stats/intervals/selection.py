"""Intervals for a row that was picked from several because of its own result."""

from collections.abc import Mapping
from typing import Any

from scipy import special

from oodbench.stats.intervals.delong import TAIL

LEAST_AUROC = 0.525  # a twentieth of the way from guessing to perfect; less is of no use, however certain


def beats_guessing(result: Mapping[str, Any], choices: int) -> bool:
    """Tells whether a row that was picked from `choices` is surely enough better than guessing to be recommended."""
    return allowing_for_choice(result, choices)["ci_low"] > LEAST_AUROC


def allowing_for_choice(result: Mapping[str, Any], choices: int) -> dict[str, Any]:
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
    return {**result, "ci_low": max(float(low), 0.0), "ci_high": min(float(high), 1.0)}
