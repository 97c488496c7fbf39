"""Sequences of symbols, such as DNA reads, as a kind of sample."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import oodbench

if TYPE_CHECKING:
    from torch import Tensor


class Sequences(oodbench.SampleKind):
    """Stored as each symbol's place in `input.alphabet`, and batched as one-hot symbols×length."""

    dtype = "uint8"
    is_text = True

    def input_shape(self, spec: Any) -> tuple[int, ...]:
        return (len(spec.alphabet), spec.size)

    def stored_shape(self, spec: Any) -> tuple[int, ...]:
        return (spec.size,)

    def decode(self, item: Any, spec: Any) -> np.ndarray:
        if not isinstance(item, str):
            raise ValueError("it is not a sequence, and the protocol has `input: {kind: sequence}`")
        if len(item) < spec.size:
            raise ValueError(f"it has {len(item)} symbols, and input.size is {spec.size}")
        text = item[: spec.size].upper()
        alphabet = spec.alphabet.upper()
        unknown = set(text) - set(alphabet)
        if unknown:
            raise ValueError(f"'{min(unknown)}' is not in input.alphabet ({alphabet})")
        return np.fromiter(map(alphabet.index, text), np.uint8, spec.size)

    def batch(self, stored: Tensor, input_shape: tuple[int, ...]) -> Tensor:
        from torch.nn.functional import one_hot

        symbols = input_shape[0]
        return one_hot(stored.long(), symbols).transpose(1, 2).float()

    def preview(self, item: Any, spec: Any) -> str:
        return item[: spec.size]

    def test_patterns(self, input_shape: tuple[int, ...]) -> list[np.ndarray]:
        symbols, length = input_shape
        in_turn = np.arange(length) % symbols
        at_random = np.random.RandomState(0).randint(0, symbols, (7, length))
        return [pattern.astype(np.uint8) for pattern in (in_turn, *at_random)]
