"""Whether what `evaluate` has measured is what the card promised: the rule for one figure, and for all together."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Finding = Literal["as promised", "worse", "too few to tell"]

TOLERANCE = 0.1  # by which a figure may be worse than the card's
WIDEST_DOUBT = 0.2  # by which its interval may reach beyond the card's figure
MOST_TIMES = 5  # and how many times a small rate of the card's it may reach


class Shortfall(NamedTuple):
    """A figure of which less is better, with its 95% interval: a rate of mistakes, or what an AUROC lacks of 1."""

    value: float
    low: float
    high: float


def compare(measured: Shortfall | None, promised: Shortfall, is_rate: bool) -> Finding:
    """Returns the finding for one figure. Only an interval that is narrow enough can confirm a promise."""
    if measured is None:
        return "too few to tell"
    stated = promised.value
    if is_rate and not stated:  # the card then says "none, so up to ..."
        stated = promised.high
    if measured.low > min(promised.high, stated + TOLERANCE):
        return "worse"
    is_close = measured.value <= min(promised.high, stated + TOLERANCE)
    is_sure = measured.high <= stated + WIDEST_DOUBT and (not is_rate or measured.high <= MOST_TIMES * stated)
    return "as promised" if is_close and is_sure else "too few to tell"


def without_confirming(finding: Finding) -> Finding:
    """Returns the finding for a figure that may look better than it is. It can break a promise, but not confirm one."""
    return "worse" if finding == "worse" else "too few to tell"


def overall(deciding: Sequence[Finding], further: Sequence[Finding]) -> Finding:
    """Returns `worse` if any figure is, and `as promised` only if all the deciding ones are."""
    if "worse" in (*deciding, *further):
        return "worse"
    return "too few to tell" if "too few to tell" in deciding else "as promised"
