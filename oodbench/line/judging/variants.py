"""Settles the variant of a decoded frame: the one that the caller names, or else the one that it looks like."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from oodbench.data.sources.tables import normalise
from oodbench.errors import InputError, suggest
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.judging.looks import describe_look
from oodbench.line.judging.recognition import Recogniser

UNRECOGNISED = "the frame looks like none of the bundle's variants"


class Settled(NamedTuple):
    """A frame's variant, which is empty if it has none."""

    name: str
    fault: str = ""  # why the frame cannot be judged
    doubt: str = ""  # why it cannot pass, though it can be judged bad


@dataclass(frozen=True)
class Variants:
    """What a bundle with variants knows of them."""

    recogniser: Recogniser
    thresholds: Mapping[str, float]  # of those that have one
    checks_names: bool  # whether a frame must look like the variant that it is said to be

    @classmethod
    def of(cls, record: BundleRecord, folder: Path) -> Self:
        """Returns those of the bundle that is unpacked in this folder."""
        recogniser = Recogniser.read(folder, list(record.variants))
        return cls(recogniser, record.threshold_values, checks_names=record.frame_check is not None)

    def settle(self, frame: np.ndarray, named: str | None) -> Settled:
        """Returns the variant of a C×H×W frame. `named` is a result of `known_variant`, if the caller gave one."""
        distances = self.recogniser.distances(describe_look(frame))
        name = named or self.recogniser.choose(distances, self.thresholds)
        if name is None:
            return Settled("", doubt=UNRECOGNISED)
        if name not in self.thresholds:
            return Settled(name, fault=f"the variant '{name}' has no threshold, for want of good parts")
        if self.checks_names and not self.recogniser.fits(distances, name):
            return Settled(name, doubt=f"the frame does not look like the variant '{name}'")
        return Settled(name)


def known_variant(name: str, known: Collection[str]) -> str:
    """Returns a variant's name as the bundle spells it, or raises an error if it is not among the `known` ones."""
    if normalise(name) in known:
        return normalise(name)
    hint = suggest(name, known) if known else "It was fitted without data.table.variant."
    raise InputError(f"the bundle knows no variant '{name}'. {hint}")
