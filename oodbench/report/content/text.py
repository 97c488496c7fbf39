"""Numbers as a reader sees them, in plain text."""

import math
from collections.abc import Mapping
from typing import Any

NONE = "–"
_ROUNDING = 1e-6  # of a tenth of a percent, so that a bound of exactly 25% is not shown as 24.9

Figures = Mapping[str, Any]  # a row of results.csv, by column


def in_a_sentence(title: str) -> str:
    """Returns a title with a small first letter."""
    return title[0].lower() + title[1:]


def percent(value: float | None, sign: str = "") -> str:
    """Returns a fraction in percent, without the percent sign. `sign="+"` also marks positive values."""
    return NONE if value is None or math.isnan(value) else f"{100 * value:{sign}.2f}"


def value_of(result: Figures | None) -> str:
    return percent(result["value"]) if result else NONE


def with_spread(result: Figures | None, over: str = "seed") -> str:
    """Returns the mean, and the standard deviation over each "seed" or "fold" if there are several."""
    if result and result[f"{over}s"] > 1:
        return f"{value_of(result)} ± {percent(result[f'{over}_sd'])}"
    return value_of(result)


def with_interval(result: Figures | None) -> str:
    """Returns the value in percent, and its interval if it has one. That is rounded outwards."""
    if not result or math.isnan(result["ci_low"]):
        return value_of(result)
    low = math.floor(1000 * result["ci_low"] + _ROUNDING) / 10
    high = math.ceil(1000 * result["ci_high"] - _ROUNDING) / 10
    return f"{value_of(result)} ({low:.1f}–{high:.1f})"


def number_with_interval(result: Figures | None) -> str:
    """Like `with_interval`, for a metric that is no fraction."""
    if not result:
        return NONE
    interval = "" if math.isnan(result["ci_low"]) else f" ({result['ci_low']:.4g} to {result['ci_high']:.4g})"
    return f"{result['value']:.4g}{interval}"


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def duration(seconds: float) -> str:
    """Returns a time in the smallest unit in which it is below 100."""
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes = seconds / 60
    return f"{minutes:.1f} min" if minutes < 100 else f"{minutes / 60:.1f} h"
