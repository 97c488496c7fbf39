"""Numbers and lists as a reader sees them, in plain text."""

import math
from collections.abc import Mapping
from typing import Any

NONE = "–"


def join(words: list[str]) -> str:
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def percent(value: float | None, sign: str = "") -> str:
    return NONE if value is None or math.isnan(value) else f"{100 * value:{sign}.2f}"


def value_of(result: Mapping[str, Any] | None) -> str:
    return percent(result["value"]) if result else NONE


def with_spread(result: Mapping[str, Any] | None) -> str:
    """Returns the mean, and the standard deviation over seeds if there are several."""
    if result and result["seeds"] > 1:
        return f"{percent(result['value'])} ± {percent(result['seed_sd'])}"
    return value_of(result)


def with_interval(result: Mapping[str, Any] | None) -> str:
    """Rounds the interval outwards, so that it never looks narrower than it is."""
    if not result:
        return NONE
    low, high = math.floor(1000 * result["ci_low"] + 1e-6) / 10, math.ceil(1000 * result["ci_high"] - 1e-6) / 10
    return f"{percent(result['value'])} ({low:.1f}–{high:.1f})"


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
