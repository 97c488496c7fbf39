"""Folds: who may learn from what, and what is tested."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from oodbench.data.samples import Samples, spread
from oodbench.errors import InputError
from oodbench.protocol.schema import Data
from oodbench.set_names import ID_SET, SHIFTED

ROLES = ("train", "holdout", "outliers", "holdout_outliers")  # the fields of a Fold that fitting may see
WHOLESALE_SHARE = 0.05  # of the smaller set


@dataclass(frozen=True)
class TestSet:
    samples: Samples
    is_ood: np.ndarray
    masks: Samples | None = None  # of the defects, at the input's size
    defects: np.ndarray | None = None  # the kind of each bad sample; "" for a good one
    by: np.ndarray | None = None  # has a field for each column that results are broken down by

    def __getitem__(self, which: np.ndarray) -> "TestSet":
        return TestSet(**{name: column[which] for name, column in vars(self).items() if column is not None})


@dataclass(frozen=True)
class Problem:
    """What a detector is told about the data before it sees any: the fields of the same names in `Context`."""

    shape: tuple[int, ...]
    classes: tuple[str, ...]
    features: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    boxed: bool = False


@dataclass(frozen=True)
class Fold:
    name: str
    train: Samples
    holdout: Samples
    outliers: Samples
    holdout_outliers: Samples
    tests: Mapping[str, TestSet]
    reserved: tuple[int, ...] = ()  # groups of the holdout that no fit may read, so that they can set its threshold
    missed: TestSet | None = None  # the tested rows in which a locator found nothing; they are not in `tests`

    @property
    def readable_holdout(self) -> Samples:
        """The share of the holdout on which a fit may be stopped, tuned or calibrated."""
        return self.holdout[~np.isin(self.holdout.groups, self.reserved)]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.train.classes

    def with_shots(self, shots: int | None, seed: int) -> "Fold":
        """Keeps this many training samples, with classes in proportion. A seed's larger draws hold its smaller ones."""
        if shots is None:
            return self
        if shots > len(self.train):
            raise InputError(
                f"data.shots is {shots}, and there are only {len(self.train)} samples to train on beside the holdout."
            )
        order = np.lexsort([self.train.ids.astype(str), self.train.groups])  # the order of the source does not matter
        chosen = order[spread(self.train.labels[order], seed)[:shots]]
        return dataclasses.replace(self, train=self.train[np.sort(chosen)])

    def problem(self, shape: tuple[int, ...]) -> Problem:
        if (details := self.train.details) is None:
            return Problem(shape, self.classes)
        return Problem(shape, self.classes, details.features, details.templates, details.scenes is not None)


def make_fold(name: str, data: Data, loaded: Mapping[str, Samples]) -> Fold:
    """`loaded` has the keys of `Data.sources`, less the optional sets that are missing."""
    classes = _classes(data, loaded)
    train = _relabel(loaded.get("train", loaded["test"][:0]), classes)
    train, holdout = hold_out(train, 0 if data.validation else data.holdout, data.seed)
    if data.validation:
        holdout = _relabel(loaded["validation"], classes)
    outliers = loaded.get("outliers", train[:0])
    outliers, holdout_outliers = hold_out(outliers, 0 if data.tuning else data.holdout, data.seed)
    if data.train and len(train) < 2:
        raise InputError(f"data.train: {len(train)} training sample is too few; a detector needs at least 2.")
    tests = {ID_SET: _in_distribution("test", loaded["test"], classes)}
    for key in data.shifted:
        tests[f"{SHIFTED}{key}"] = _in_distribution(f"shifted.{key}", loaded[f"shifted.{key}"], classes)
    for key, samples in loaded.items():
        if key.startswith("ood."):
            tests[key.removeprefix("ood.")] = TestSet(samples, np.ones(len(samples), bool))
    return Fold(name, train, holdout, outliers, loaded.get("tuning", holdout_outliers), tests)


def _classes(data: Data, loaded: Mapping[str, Samples]) -> tuple[str, ...]:
    """Returns the classes that occur in training. Without `train`, all that the test set names or selects."""
    samples = loaded.get("train", loaded["test"])
    if not data.train and data.test and not (data.test.classes or data.test.exclude):
        return samples.classes
    return tuple(samples.classes[label] for label in np.unique(samples.labels))


def _in_distribution(key: str, test: Samples, classes: tuple[str, ...]) -> TestSet:
    unseen = sorted({test.classes[label] for label in np.unique(test.labels)} - set(classes))
    if unseen and set(classes) & set(test.classes):
        raise InputError(
            f"data.{key}: class '{unseen[0]}' has no training samples, so it is not in-distribution. "
            "Move it to data.ood, or leave it out with `exclude`."
        )
    return TestSet(_relabel(test, classes), np.zeros(len(test), bool))


def hold_out(samples: Samples, share: float, seed: int) -> tuple[Samples, Samples]:
    is_held = is_held_out(samples, share, seed)
    return samples[~is_held], samples[is_held]


def is_held_out(samples: Samples, share: float, seed: int) -> np.ndarray:
    """Chooses a share of each class, with each group whole. The order of the source does not matter."""
    groups, membership = np.unique(samples.groups, return_inverse=True)
    labels = np.zeros(len(groups), np.int64)
    np.maximum.at(labels, membership, samples.labels)
    return np.isin(membership, spread(labels, seed)[: int(share * len(groups) + 1e-9)])


def _relabel(samples: Samples, classes: tuple[str, ...]) -> Samples:
    """Labels become positions in `classes`; -1 where the name is not among them."""
    if samples.classes == classes:  # two of ImageNet's classes are both called "crane"
        mapping = np.arange(len(classes))
    else:
        mapping = np.array([classes.index(name) if name in classes else -1 for name in samples.classes])
    labels = mapping[samples.labels] if len(classes) > 1 else np.zeros(len(samples), np.int64)
    return dataclasses.replace(samples, labels=labels, classes=classes)


def exclusive_pairs(keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields the pairs of `Data.sources` keys that must not share samples."""
    for first, second in itertools.combinations(keys, 2):
        if first.startswith("ood.") and second.startswith("ood."):
            continue
        if first.startswith(("test", "shifted.")) and second.startswith("shifted."):
            continue  # a mild shift leaves some images as they were
        yield first, second


def check_overlap(loaded: Mapping[str, Samples]) -> list[str]:
    """Refuses sources that share much of their content, and describes those that share a little."""
    notes = []
    for first, second in exclusive_pairs(loaded):
        one, other = loaded[first], loaded[second]
        common, here, there = np.intersect1d(one.hashes, other.hashes, return_indices=True)
        if not len(common):
            continue
        noun = "samples" if len(common) > 1 else "sample"
        found = (
            f"data.{first} and data.{second} share {len(common):,} identical {noun}, "
            f"such as {one.ids[here[0]]} and {other.ids[there[0]]}."
        )
        smaller = min(len(np.unique(one.hashes)), len(np.unique(other.hashes)))
        if len(common) > max(WHOLESALE_SHARE * smaller, 1) or len(common) == smaller:
            raise InputError(f"{found} A sample may have only one role: remove them from one side.")
        notes.append(found)
    return notes
