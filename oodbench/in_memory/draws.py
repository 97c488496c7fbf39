"""Tells by their positions, whatever their values, whether two loaders draw the same samples of one data set."""

import weakref
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch.utils.data import DataLoader, Dataset, RandomSampler, SequentialSampler, Subset, SubsetRandomSampler

from oodbench.data.folds.overlap import WHOLESALE_SHARE


@dataclass(frozen=True)
class Draw:
    """Some samples of a torch data set, which this does not keep in memory."""

    dataset: weakref.ref[Any]
    positions: np.ndarray

    @classmethod
    def of(cls, data: Any) -> Self | None:
        """Looks through a loader and any subsets. Returns None for other data, and for samplers of other kinds."""
        sampler = None
        if isinstance(data, DataLoader):
            sampler = getattr(data.batch_sampler, "sampler", None)
            if not isinstance(sampler, SequentialSampler | RandomSampler | SubsetRandomSampler):
                return None
            data = data.dataset
        if not (isinstance(data, Dataset) and isinstance(data, Sized)):
            return None
        positions = np.asarray(sampler.indices if isinstance(sampler, SubsetRandomSampler) else range(len(data)), int)
        while isinstance(data, Subset):
            positions = np.asarray(data.indices, int)[positions]
            data = data.dataset
        return cls(weakref.ref(data), positions) if isinstance(data, Dataset) else None

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """It is pickled as None, since its data set stays behind."""
        return type(None), ()

    def is_repeated_by(self, other: Self | None) -> bool:
        """Returns whether more of the other's samples are among these than a holdout may have."""
        if other is None or other.dataset() is not self.dataset():
            return False
        return np.isin(other.positions, self.positions).sum() > WHOLESALE_SHARE * len(other.positions)
