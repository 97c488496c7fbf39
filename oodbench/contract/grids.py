"""The grid of positions that a layer's output has over an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oodbench.errors import Skip

if TYPE_CHECKING:
    from torch import Tensor

_LEADING_TOKENS = (0, 1, 2, 5, 9)  # none, a class token, one for distillation too, or four or eight registers


def as_grid(maps: Tensor, sides: Sequence[int]) -> Tensor:
    """Lays out a vision transformer's N×tokens×C as N×C×H×W, for images of this height and width.

    Tokens that belong to no patch are left out. Maps of any other shape are returned as they are.
    """
    if maps.ndim != 3 or len(sides) != 2:
        return maps
    height, width = sides
    divisors_first = sorted(range(1, min(sides) + 1), key=lambda side: bool(height % side or width % side))
    for patch_side in divisors_first:
        rows = height // patch_side
        columns = width // patch_side
        leading = maps.shape[1] - rows * columns
        if leading in _LEADING_TOKENS:
            return maps[:, leading:].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
    raise Skip(f"it reads patches, and {maps.shape[1]} tokens are no grid over an image of {width}×{height}")
