"""Mean ranks over several blocks, with Friedman's test and Nemenyi's critical difference.

This follows Demšar, Statistical Comparisons of Classifiers over Multiple Data Sets, JMLR 2006. A block is one model
on one set. Both tests are approximations for many blocks, and take them to be independent.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05


@dataclass(frozen=True)
class MeanRanks:
    """Two or more detectors, each ranked in every block."""

    ranks: dict[str, float]  # by detector, the best first. Equal results share their ranks
    blocks: int
    p: float  # of Friedman's test that all the detectors are alike

    @classmethod
    def of(cls, merits: pd.DataFrame) -> "MeanRanks":
        """`merits` has a line for each block and a column for each detector. Higher is better."""
        ranks = merits.rank(axis="columns", ascending=False)
        blocks, count = ranks.shape
        centred = ranks.to_numpy() - (count + 1) / 2
        spread = np.square(centred).sum()  # smaller with ties, which corrects for them
        statistic = (count - 1) * np.square(centred.sum(axis=0)).sum() / spread if spread else 0
        means = ranks.mean().sort_values(kind="stable")
        return cls(means.to_dict(), blocks, float(stats.chi2.sf(statistic, count - 1)))

    @property
    def critical_difference(self) -> float:
        """The least difference between two mean ranks that Nemenyi's test calls significant."""
        return critical_difference(len(self.ranks), self.blocks)

    @property
    def fewest_blocks(self) -> int:
        """The number of blocks below which no result could tell any two of these detectors apart."""
        count = len(self.ranks)
        by_nemenyi = math.ceil((critical_difference(count, 1) / (count - 1)) ** 2)
        by_chance = 1 + math.ceil(-math.log(ALPHA) / math.lgamma(count + 1))  # that every block has the same order
        return max(by_nemenyi, by_chance)

    def differ(self, one: str, other: str) -> bool:
        """Nemenyi's test counts only after Friedman's has found a difference."""
        gap = abs(self.ranks[one] - self.ranks[other])
        return self.blocks >= self.fewest_blocks and self.p < ALPHA and gap >= self.critical_difference

    def cliques(self) -> list[list[str]]:
        """Returns the longest runs of two or more detectors of which no two differ."""
        names = list(self.ranks)
        found: list[list[str]] = []
        for start, first in enumerate(names):
            alike = [name for name in names[start:] if not self.differ(first, name)]
            if len(alike) > 1 and not (found and alike[-1] in found[-1]):
                found.append(alike)
        return found


def critical_difference(detectors: int, blocks: int) -> float:
    """Returns Nemenyi's critical difference at the level `ALPHA`."""
    return _nemenyis_q(detectors) * math.sqrt(detectors * (detectors + 1) / (6 * blocks))


@functools.cache
def _nemenyis_q(detectors: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, detectors, np.inf)) / math.sqrt(2)
