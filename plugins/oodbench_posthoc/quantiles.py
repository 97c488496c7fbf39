"""An exact quantile of more values than fit in memory."""

import math
from collections.abc import Callable, Iterable

import numpy as np

_BINS = 2**16
_SIGN = np.uint32(2**31)


def quantile(parts: Callable[[], Iterable[np.ndarray]], share: float) -> float:
    """Returns `np.quantile` of all the float32 values that `parts` yields, which it does twice.

    The first pass counts the values by their upper 16 bits. The second counts the lower 16, where the quantile lies.
    """
    coarse = np.zeros(_BINS, np.int64)
    for part in parts():
        coarse += np.bincount(_ordered_bits(part) >> 16, minlength=_BINS)
    position = share * (int(coarse.sum()) - 1)
    totals = coarse.cumsum()
    ranks = math.floor(position), math.ceil(position)
    uppers = [int(np.searchsorted(totals, rank, "right")) for rank in ranks]
    fine = {upper: np.zeros(_BINS, np.int64) for upper in uppers}
    for part in parts():
        bits = _ordered_bits(part)
        for upper, counts in fine.items():
            counts += np.bincount(bits[bits >> 16 == upper] & 0xFFFF, minlength=_BINS)
    values = []
    for rank, upper in zip(ranks, uppers, strict=True):
        before = totals[upper] - coarse[upper]
        values.append(_value(upper << 16 | int(np.searchsorted(fine[upper].cumsum(), rank - before, "right"))))
    return values[0] + (values[1] - values[0]) * (position - ranks[0])


def _ordered_bits(values: np.ndarray) -> np.ndarray:
    """Returns unsigned integers that sort as these float32 values do."""
    bits = np.ascontiguousarray(values, np.float32).ravel().view(np.uint32)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _value(ordered: int) -> float:
    bits = np.uint32(ordered)
    return float((bits ^ _SIGN if bits >= _SIGN else ~bits).view(np.float32))
