"""Detectors that hold other detectors."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from oodbench.contract.batch import Batch, Scores
from oodbench.contract.detector import Detector

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Member:
    """A detector that a `CompositeDetector` holds. oodbench makes one of each entry of `members`.

    Attributes:
        name: The name that the detector is registered under, or else that of its class.
        detector: The detector itself. It is fitted and calibrated by the time its holder's `fit` runs.
        position: Its place in `members`.
        backbones: The names of the backbones that it reads. If there are none, it reads those of its holder.

    Example:
        >>> class LogDistance(oodbench.CompositeDetector):
        ...     def score(self, batch):
        ...         knn = self.members[0]
        ...         return knn.score(batch).log()
    """

    name: str
    detector: Detector
    position: int
    backbones: tuple[str, ...] = ()

    def score(self, batch: Batch) -> Tensor | Scores:
        """Returns what the detector's `score` gives for the samples of its holder's batch."""
        return self.detector.score(self.batch(batch))

    def batch(self, batch: Batch) -> Batch:
        """Returns the samples of its holder's batch as the detector needs them, to call another of its methods."""
        return batch.of_member(self.position)

    def extension_only_lowers_scores(self) -> bool:
        """Returns whether an update with good samples can never raise its scores. One that learns nothing cannot."""
        return not learns(self.detector) or self.detector.extension_only_lowers_scores()


@dataclass
class CompositeDetector(Detector):
    """A detector that holds others, which are set up, fitted, updated, saved and exported with it.

    Each member gets the data and the batches that it declares itself, so the holder declares only what it reads
    beyond their scores. Members on one backbone share each pass through it.

    Attributes:
        members: Each is the name of a detector, an instance, or an entry with `use`, and perhaps `params` and
            `backbone`. From `setup` on, each is a `Member`.

    Example:
        >>> @dataclass
        ... class EnergyOverDistance(oodbench.CompositeDetector):
        ...     members: tuple = ("energy", {"use": "knn", "params": {"k": 5}})
        ...     def score(self, batch):
        ...         energy, knn = self.members
        ...         return energy.score(batch) / knn.score(batch)
    """

    members: Sequence[Any] = ()


def members_of(detector: Detector) -> Sequence[Member]:
    """Returns the detectors that this one holds directly."""
    return detector.members if isinstance(detector, CompositeDetector) else ()


def holding(detector: Detector, members: Sequence[Member]) -> Detector:
    """Returns a copy of a composite detector with these members, and any other detector as it is."""
    if not isinstance(detector, CompositeDetector):
        return detector
    holder = copy.copy(detector)
    holder.members = tuple(members)
    return holder


def with_descendants(detector: Detector) -> Iterator[Detector]:
    """Yields the detector, its members, their members, and so on."""
    yield detector
    for member in members_of(detector):
        yield from with_descendants(member.detector)


def with_backbones(detector: Detector, backbones: Sequence[str]) -> Iterator[tuple[Detector, Sequence[str]]]:
    """Yields the same as `with_descendants`, each with the names of its backbones. `backbones` are the detector's."""
    yield detector, backbones
    for member in members_of(detector):
        yield from with_backbones(member.detector, member.backbones or backbones)


def all_needs(detector: Detector) -> set[str]:
    """Returns what the detector or any of its descendants `needs`."""
    return set().union(*(one.needs for one in with_descendants(detector)))


def all_access(detector: Detector) -> set[str]:
    """Returns what the detector or any of its descendants has access to."""
    return set().union(*(one.access() for one in with_descendants(detector)))


def most_replicas(detector: Detector) -> int:
    """Returns the most copies of a backbone that the detector or any of its descendants reads."""
    return max(one.replicas() for one in with_descendants(detector))


def learns(detector: Detector) -> bool:
    """Returns whether the detector or any of its descendants has a `fit` or a `calibrate` of its own."""
    classes = [type(one) for one in with_descendants(detector)]
    return any(cls.fit is not Detector.fit or cls.calibrate is not Detector.calibrate for cls in classes)


def must_meet_its_needs(detector: Detector, backbones: Sequence[T]) -> Sequence[T]:
    """Returns those of a detector's backbones that must have what it `needs`. A holder's others are its members'."""
    return backbones[:1] if members_of(detector) else backbones
