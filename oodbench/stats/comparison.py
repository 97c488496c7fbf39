"""The unit that statistics are taken of: the ID and the OOD scores that one fit gave to one test set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Side:
    """The ID or the OOD scores of one comparison in ascending order, with the group of each.

    Samples of one group, such as the images of a part, count as one in every interval. Groups are numbered from 0.
    """

    scores: np.ndarray
    groups: np.ndarray
    folds: int = 1  # how many were pooled
    is_flagged: np.ndarray | None = None  # each sample's verdict, if the fit has a threshold

    @classmethod
    def of(cls, scores: np.ndarray, groups: np.ndarray, folds: int = 1, is_flagged: np.ndarray | None = None) -> "Side":
        """Returns the side of these scores, which may come in any order."""
        order = np.argsort(scores, kind="stable")
        return cls(scores[order], groups[order], folds, None if is_flagged is None else is_flagged[order])

    def of_verdicts(self) -> "Side":
        """Returns the side with its verdicts, which it must have, as its scores."""
        return Side.of(np.asarray(self.is_flagged), self.groups)

    @property
    def group_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.groups)))


class Comparison(NamedTuple):
    """The ID and the OOD scores that one fit gave to one test set."""

    inside: Side
    outside: Side


Cells = dict[tuple[int, int], Comparison]  # one detector on one set, by seed and fold


def labelled(inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins ID and OOD scores into the arrays `(is_ood, score)` that a metric reads."""
    return np.repeat([False, True], [len(inside), len(outside)]), np.concatenate([inside, outside])
