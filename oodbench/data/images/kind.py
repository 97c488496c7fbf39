"""Images as a kind of sample."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oodbench.contract.kinds import SampleKind
from oodbench.data.images import preprocess
from oodbench.protocol.schema import Input

if TYPE_CHECKING:
    from torch import Tensor


class Images(SampleKind):
    """Stored as uint8 channels×height×width, and batched as floats in [0, 1]."""

    dtype = "uint8"
    is_image = True

    def input_shape(self, spec: Input) -> tuple[int, ...]:
        return (spec.channels, *spec.sides)

    def decode(self, item: Any, spec: Input) -> np.ndarray:
        return preprocess.prepare(item, spec)

    def batch(self, stored: Tensor, input_shape: tuple[int, ...]) -> Tensor:
        if stored.is_floating_point():  # a user's own tensors, which the model gets as they are
            return stored
        return stored.float() / 255

    def test_patterns(self, input_shape: tuple[int, ...]) -> list[np.ndarray]:
        frozen_generator = np.random.RandomState(0)
        channels, height, width = input_shape
        channel, row, column = np.indices(input_shape)
        is_spot = (abs(row - height // 3) <= height // 16) & (abs(column - width // 2) <= width // 16)
        block_levels = frozen_generator.randint(0, 256, (channels, 4, 4))
        pictures = [
            np.full(input_shape, 40),
            np.full(input_shape, 120),
            np.full(input_shape, 200),
            np.where(is_spot, 240, 100),
            np.where(is_spot, 10, 150),
            30 + 200 * column // width,
            block_levels[channel, 4 * row // height, 4 * column // width],
        ]
        diagonal_stripes = (channel + row + column) * 7 % 200
        grainy = [picture + frozen_generator.randint(-10, 11, (height, width)) for picture in pictures]
        return [pattern.clip(0, 255).astype(np.uint8) for pattern in (diagonal_stripes, *grainy)]
