"""Sentences as a kind of sample."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oodbench.contract.dataset import Records
from oodbench.contract.kinds import SampleKind
from oodbench.data.sources.tables import normalise
from oodbench.data.text.sentence_files import Columns, read_sentences
from oodbench.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

MOST_BYTES = 1_000_000
_PATTERNS = (
    "hello",
    "What time is it?",
    "Please move 250 dollars to my savings account.",
    "The quick brown fox jumps over the lazy dog.",
    "It was a dull film, and far too long.",
    "Über den Fluss führt eine Brücke.",
    "0 1 1 2 3 5 8 13",
    "qzx vvk !?",
)


@dataclass
class Text(SampleKind):
    """Stored as UTF-8 bytes followed by zeros, and batched as 1×`max_bytes` floats: each byte over 256.

    Tokens are left to the backbones, so that those with different tokenizers share one protocol.

    Attributes:
        text: The column of sentences. By default `text` or `sentence`.
        label: The column of classes. By default `label` or `labels`, if there is one.
        max_bytes: The longest sentence that is accepted.
    """

    text: str | None = None
    label: str | None = None
    max_bytes: int = 4096

    dtype = "uint8"
    is_text = True

    def __post_init__(self) -> None:
        if not 0 < self.max_bytes <= MOST_BYTES:
            raise ValueError(f"max_bytes must be from 1 to {MOST_BYTES:,}, not {self.max_bytes:,}")

    def input_shape(self, spec: Any) -> tuple[int, ...]:
        return (1, self.max_bytes)

    def read(self, path: Path, encoding: str | None) -> Records | None:
        return read_sentences(path, encoding, Columns.named(self.text, self.label))

    def defaults(
        self, spec: Any, sources: Mapping[str, Callable[[], Records]], backbones: Collection[str]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Settles nothing, but refuses a misspelt `label`, which would leave the sentences without classes."""
        if not sources:
            raise InputError("data.table lists images. Give sentences as data.train, data.test and data.ood.")
        role = "train" if "train" in sources else "test"
        if self.label and sources[role]().labels is None:
            raise InputError(f"input.params.label: data.{role} has no labels in a column '{self.label}'.")
        return {}, {}

    def decode(self, item: Any, spec: Any) -> np.ndarray:
        if isinstance(item, Mapping):  # a row of a data frame
            cells = {normalise(str(name)): cell for name, cell in item.items()}
            item = next((cells[name] for name in Columns.named(self.text, None).text if name in cells), None)
        if not isinstance(item, str):
            raise InputError("it is not a sentence, and the protocol has `input: {kind: text}`")
        encoded = item.replace("\0", " ").replace("\r\n", "\n").strip().encode(errors="replace")
        if not encoded:
            raise InputError("the sentence is empty")
        if len(encoded) > self.max_bytes:
            raise InputError(
                f"it has {len(encoded):,} bytes, and input.params.max_bytes is {self.max_bytes:,}. "
                "Raise that above your longest text"
            )
        return self._padded(encoded)

    def _padded(self, encoded: bytes) -> np.ndarray:
        return np.frombuffer(encoded.ljust(self.max_bytes, b"\0"), np.uint8)[None]

    def batch(self, stored: Tensor, input_shape: tuple[int, ...]) -> Tensor:
        return stored.float() / 256

    def preview(self, item: Any, spec: Any) -> str:
        return str(item)

    def test_patterns(self, input_shape: tuple[int, ...]) -> list[np.ndarray]:
        return [self._padded(sentence.encode()[: self.max_bytes]) for sentence in _PATTERNS]
