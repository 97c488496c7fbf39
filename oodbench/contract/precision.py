"""Float64 where the device has it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def precise(tensor: Tensor) -> Tensor:
    """As float64; on Apple's GPUs, which lack it, as float32."""
    return tensor.float() if tensor.is_mps else tensor.double()
