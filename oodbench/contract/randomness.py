"""Random numbers as a function of (sample, stream, position), so that they cannot depend on the batch.

This is SplitMix64 (Steele, Lea and Flood 2014) on int64 tensors. It runs on the device, without a generator's state.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

_GOLDEN = 0x9E3779B97F4A7C15
_BITS = 23  # so that a value plus one half is exact in float32


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _xorshift(x: Tensor, bits: int) -> Tensor:
    return x ^ ((x >> bits) & (2 ** (64 - bits) - 1))


def mix(keys: Tensor, stream: int) -> Tensor:
    """Output number `stream` of the generators that start at `keys`."""
    x = keys + _signed((stream + 1) * _GOLDEN)
    x = _xorshift(x, 30) * _signed(0xBF58476D1CE4E5B9)
    x = _xorshift(x, 27) * _signed(0x94D049BB133111EB)
    return _xorshift(x, 31)


def uniform(keys: Tensor, shape: Sequence[int], stream: int) -> Tensor:
    """Returns values in (0, 1) of this shape for each key."""
    import torch

    offsets = torch.arange(math.prod(shape), device=keys.device) * _signed(_GOLDEN)
    bits = mix(mix(keys, stream)[:, None] + offsets, 0) & (2**_BITS - 1)
    return ((bits.float() + 0.5) / 2**_BITS).reshape(len(keys), *shape)


def normal(keys: Tensor, shape: Sequence[int], stream: int) -> Tensor:
    """Returns standard normal values of this shape for each key."""
    return math.sqrt(2) * (2 * uniform(keys, shape, stream) - 1).erfinv()
