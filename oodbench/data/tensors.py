"""A user's own tensors as a kind of sample: what a bundle takes that was fitted on them with `oodbench.fit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.contract.kinds import SampleKind
from oodbench.data.scales import Scale, require_scale
from oodbench.errors import InputError

_PATTERN_TOKENS = 16  # the most in a test pattern
_PATTERN_IDS = 5  # a test pattern's token ids are below this, so that any vocabulary has them


@dataclass
class Tensors(SampleKind):
    """Floats that the model gets as they are.

    Attributes:
        shape: That of one sample.
        scale: If they are images, the name of the training images' `Scale`.
        tokens: Whether a sample is a tokenizer's output, which is stored as `token_arrays` makes it.
    """

    shape: tuple[int, ...] = ()
    scale: str | None = None
    tokens: bool = False

    def input_shape(self, spec: Any) -> tuple[int, ...]:
        return self.shape

    def decode(self, item: Any, spec: Any) -> np.ndarray:
        if isinstance(item, Path | bytes | str) or hasattr(item, "getpixel"):
            raise ValueError("it was fitted on tensors, and does not know the transform that made them")
        if self.tokens:
            row = item if isinstance(item, Mapping) else {"input_ids": item}
            return token_arrays({key: [value] for key, value in row.items()}, self.shape[-1])[0]
        given = as_numpy(item)[None]
        arrays = as_floats(given)
        if self.scale and arrays.shape[1:] == self.shape:
            require_scale(Scale[self.scale], arrays, given.dtype == np.uint8, "this sample")
        return arrays[0]

    def test_patterns(self, input_shape: tuple[int, ...]) -> list[np.ndarray]:
        if not self.tokens:
            return super().test_patterns(input_shape)
        width = input_shape[-1]
        ids = np.random.RandomState(0).randint(0, _PATTERN_IDS, (8, min(width, _PATTERN_TOKENS)))
        return list(token_arrays({"input_ids": ids}, width))


def as_numpy(values: Any) -> np.ndarray:
    """Returns a tensor from any device, an array or nested lists as an array. Floats of any width become float32."""
    if not hasattr(values, "detach"):
        return np.asarray(values)
    tensor = values.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def as_floats(batch: np.ndarray) -> np.ndarray:
    """Returns a batch as a float32 array of its own. Images of uint8 become pixels in [0, 1]."""
    if batch.dtype == np.uint8 and batch.ndim == 4:
        return np.divide(batch, np.float32(255), order="C")
    if batch.dtype.kind != "f" or batch.ndim < 2:
        raise InputError(f"a batch is floats with a sample in each row, not {batch.dtype} of {batch.shape}.")
    return batch.astype(np.float32, order="C")


def token_arrays(batch: Mapping[str, Any], width: int) -> np.ndarray:
    """Returns a tokenizer's output as N×2×width float32. Its rows may differ in length, or be padded on either side.

    A sample is each token's id plus one, and its type plus one, both followed by zeros. So it is the same array however
    its batch was padded.
    """
    arrays = np.zeros((len(batch["input_ids"]), 2, width), np.float32)
    for row, array in enumerate(arrays):
        ids = as_numpy(batch["input_ids"][row])
        mask = as_numpy(batch["attention_mask"][row]) if "attention_mask" in batch else np.ones_like(ids)
        types = as_numpy(batch["token_type_ids"][row]) if "token_type_ids" in batch else np.zeros_like(ids)
        count = np.count_nonzero(mask)
        if not 0 < count <= width:
            raise InputError(
                f"sample {row} of a batch has {count:,} tokens, and the model takes 1 to {width:,}. "
                f"Tokenize with truncation=True and a max_length of at most {width}."
            )
        array[0, :count] = ids[mask != 0] + 1
        array[1, :count] = types[mask != 0] + 1
    return arrays


def tokenizer_outputs(arrays: np.ndarray) -> dict[str, np.ndarray]:
    """Undoes `token_arrays`. The rows are padded on the right, to the longest."""
    longest = np.count_nonzero(arrays[:, 0], axis=1).max()
    ids, types = arrays[:, :, :longest].astype(np.int64).transpose(1, 0, 2)
    return {"input_ids": (ids - 1).clip(0), "attention_mask": np.sign(ids), "token_type_ids": (types - 1).clip(0)}


def token_rows(batch: Mapping[str, Any] | np.ndarray) -> list[Any]:
    """Returns the samples of a tokenizer's output, or of an array of token ids. Either may be a single sample."""
    columns = batch if isinstance(batch, Mapping) else {"input_ids": batch}
    if as_numpy(columns["input_ids"][0]).ndim == 0:
        return [columns]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def takes_tokens(kind: SampleKind) -> bool:
    """Returns whether samples of this kind are a tokenizer's outputs."""
    return isinstance(kind, Tensors) and kind.tokens
