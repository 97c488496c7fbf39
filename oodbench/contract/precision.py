"""Float64 where the device has it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def precise(tensor: Tensor, move: bool = False) -> Tensor:
    """Converts a tensor to float64, where its device has that. Apple's GPUs do not.

    Args:
        tensor: Any tensor.
        move: Whether a tensor on such a GPU goes to the CPU. Otherwise it stays, as float32.

    Returns:
        The converted tensor.

    Example:
        >>> oodbench.precise(torch.ones(2)).dtype
        torch.float64
    """
    if not tensor.is_mps:
        return tensor.double()
    return tensor.cpu().double() if move else tensor.float()
