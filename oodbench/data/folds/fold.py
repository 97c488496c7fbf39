"""A `Fold` says which samples a fit may see and which are tested. All folds and holdouts are made here."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oodbench.data.samples import Samples, spread
from oodbench.errors import InputError

ROLES = ("train", "holdout", "outliers", "holdout_outliers")  # the fields of a Fold that fitting may see
_ROUNDING = 1e-9  # so that a share of 0.29 of 100 groups is 29, though the product is 28.999...


@dataclass(frozen=True)
class TestSet:
    """Samples with the truth about each. Indexing gives a smaller set."""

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
    """The samples in each role of one fit, and the sets on which it is tested."""

    name: str
    train: Samples
    holdout: Samples
    outliers: Samples
    holdout_outliers: Samples
    tests: Mapping[str, TestSet]
    reserved: tuple[int, ...] = ()  # groups of the holdout that no fit may read, so that they can set its threshold
    missed: TestSet | None = None  # the tested rows in which a locator found nothing; they are not in `tests`

    @classmethod
    def of(
        cls,
        name: str,
        train: Samples,
        *,
        holdout: Samples | None = None,
        outliers: Samples | None = None,
        holdout_outliers: Samples | None = None,
        tests: Mapping[str, TestSet] | None = None,
        share: float = 0,
        seed: int = 0,
    ) -> "Fold":
        """Makes a fold of the roles that there are.

        A holdout that is not given is cut from `train` or `outliers`: `share` of the groups, drawn by `seed`.
        """
        if outliers is None:
            outliers = train[:0]
        if holdout is None:
            train, holdout = hold_out(train, share, seed)
        if holdout_outliers is None:
            outliers, holdout_outliers = hold_out(outliers, share, seed)
        return cls(name, train, holdout, outliers, holdout_outliers, tests or {})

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
        draw = spread(self.train.labels[order], seed)
        chosen = np.sort(order[draw[:shots]])
        return dataclasses.replace(self, train=self.train[chosen])

    def problem(self, shape: tuple[int, ...]) -> Problem:
        """Returns what a detector is told about this fold, whose samples it sees in this shape."""
        details = self.train.details
        if details is None:
            return Problem(shape, self.classes)
        return Problem(shape, self.classes, details.features, details.templates, boxed=details.scenes is not None)


def is_held_out(samples: Samples, share: float, seed: int) -> np.ndarray:
    """Draws a share of the groups, with the classes in proportion, and returns which samples are in them.

    A group counts as of its highest label, so a part with one bad row is bad. The samples' order does not matter.
    """
    groups, group_of = np.unique(samples.groups, return_inverse=True)
    labels = np.zeros(len(groups), np.int64)
    np.maximum.at(labels, group_of, samples.labels)
    count = int(share * len(groups) + _ROUNDING)
    return np.isin(group_of, spread(labels, seed)[:count])


def hold_out(samples: Samples, share: float, seed: int) -> tuple[Samples, Samples]:
    """Returns the samples that `is_held_out` leaves, and those that it draws."""
    is_held = is_held_out(samples, share, seed)
    return samples[~is_held], samples[is_held]


def count_parts(samples: Samples) -> int:
    """Returns the number of independent samples: all images of one part count once."""
    return len(np.unique(samples.groups))
