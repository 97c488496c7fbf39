"""Whether a difference between two detectors would hold with other seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from scipy import optimize, special

from oodbench.stats.intervals.delong import ROUNDING, TAIL

_SMALLEST_P = 1e-12


@dataclass(frozen=True)
class Error:
    """One source of error in a difference: its standard error and degrees of freedom."""

    size: float
    freedom: float

    @classmethod
    def of_mean(cls, sd: float, count: int) -> "Error":
        """Returns the error of a mean of `count` values with this standard deviation."""
        return cls(sd / math.sqrt(count), count - 1)

    def margin(self, tail: float = TAIL) -> float:
        """Returns half the width of Student's interval that leaves out `tail` on each side."""
        return float(-special.stdtrit(self.freedom, tail) * self.size)


def over_seeds(one: pd.Series, other: pd.Series) -> list[Error]:
    """Returns the errors of the difference between two means over seeds. A single seed shows no spread.

    Equal seeds are paired, since they may share a trained backbone.
    """
    spreads = [one - other] if set(one.index) == set(other.index) else [one, other]
    return [Error.of_mean(values.std(), len(values)) for values in spreads if len(values) > 1]


def p_value(difference: float, errors: Sequence[Error]) -> float:
    """Returns the two-sided p-value of Banerjee's test, in which the errors' margins add as squares.

    Unlike Welch's test, it keeps its level with two or three seeds.
    """

    def excess(log_p: float) -> float:
        """Returns by how much the margin at this p-value exceeds the difference."""
        margins = [error.margin(math.exp(log_p) / 2) for error in errors]
        return math.hypot(*margins) - abs(difference)

    if abs(difference) < ROUNDING:
        return 1.0
    if excess(math.log(_SMALLEST_P)) <= 0:
        return _SMALLEST_P
    return math.exp(optimize.brentq(excess, math.log(_SMALLEST_P), 0))
