"""Where a `Bundle` gets its scores from: a detector in torch, or a graph in ONNX Runtime."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError

from oodbench.errors import InputError, describe
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.judging.decoding import DecodedSample, PartDecoder


@dataclass(frozen=True)
class SampleScore:
    """What a scorer says about one sample. The fields are those of a `Verdict`."""

    score: float = math.nan
    heat: np.ndarray | None = None
    original_heat: np.ndarray | None = None  # only if the scorer has it at no cost
    resembles: str = ""
    logits: np.ndarray | None = None
    error: str = ""  # why it has no score
    frame_fault: str = ""  # why it cannot be judged, though it has a score


class Scorer(Protocol):
    """A source of scores. All else that leads to a verdict is the same for every source."""

    record: BundleRecord
    decoder: PartDecoder
    batch_size: int

    def score(self, samples: Sequence[DecodedSample]) -> list[SampleScore]:
        """Returns a result for each of the samples, which were decoded without an error."""


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Turns what goes wrong with a file's contents into an error that names the file."""
    try:
        yield
    except (InputError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{path} cannot be loaded: {describe(error)}") from error
