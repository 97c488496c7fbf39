"""Intervals for any metric of scores or verdicts, by a Poisson bootstrap over groups.

Each draw repeats every group a random number of times. The draws are the same for every comparison, so replicates
can be averaged over seeds, folds and sets, and subtracted for a paired difference. Large test sets are thinned, and
the spread is scaled back to their size.

Resampling alone never produces a defect that the test set lacks, so a perfect result would look certain. In half of
the draws, each side therefore has one more group, which scores like the other side. The interval holds both halves.
"""

from collections.abc import Callable, Sequence

import numpy as np

from oodbench.stats.comparison import Cells, Comparison, Side, labelled
from oodbench.stats.intervals.delong import students_t

DRAWS = 100  # in each half. They fix a standard error to about 7%
FEWEST_DRAWS = 20  # that must have a value, in each half
ENOUGH_GROUPS = 1000  # which thinning leaves on the smallest side


def replicates(function: Callable[..., float], estimates: Sequence[Cells], group_count: int) -> np.ndarray:
    """Returns how far the metric's mean over each estimate's cells strays, as estimates × halves × DRAWS."""
    sides = [side for cells in estimates for comparison in cells.values() for side in comparison]
    kept = min(1, ENOUGH_GROUPS / min(side.group_count for side in sides))
    random = np.random.default_rng(0)
    values = np.empty((len(estimates), 2, DRAWS))
    for has_unseen, number in np.ndindex(2, DRAWS):
        draw = _Draw(random, group_count, kept, bool(has_unseen))
        values[:, has_unseen, number] = [draw.mean(function, cells) for cells in estimates]
    plain = np.ma.masked_invalid(values[:, 0])
    centres = plain.mean(axis=1).filled(np.nan)
    return (values - centres[:, None, None]) * np.sqrt(kept)


def interval(value: float, replicates: np.ndarray, groups: float) -> tuple[float, float]:
    """Returns the 95% interval from one estimate's replicates, or NaN if too few of them have a value."""
    bounds = [value]
    for half in replicates:
        strays = half[np.isfinite(half)]
        if len(strays) < FEWEST_DRAWS:
            return np.nan, np.nan
        centre = value + strays.mean()
        margin = students_t(groups) * strays.std(ddof=1)
        bounds += [centre - margin, centre + margin]
    return float(min(bounds)), float(max(bounds))


def paired_interval(difference: float, one: np.ndarray, other: np.ndarray, groups: float) -> tuple[float, float]:
    """Returns the 95% interval of one estimate minus another, from their replicates.

    The unseen groups move both estimates alike, and so cancel. Each bound allows for their moving only one.
    """
    low, high = interval(difference, one - other, groups)
    if np.isnan(low):
        return low, high
    pull = max(abs(float(np.mean(unseen[np.isfinite(unseen)]))) for _, unseen in (one, other))
    return low - pull, high + pull


class _Draw:
    """One resample of all test sets, in which a group appears `kept` times on average."""

    def __init__(self, random: np.random.Generator, group_count: int, kept: float, has_unseen: bool) -> None:
        self.repeats = random.poisson(kept, group_count)
        self.unseen_repeats = random.poisson(kept * has_unseen, 2)  # on the ID and the OOD side
        self.unseen_places = random.random(2)  # among the scores of the other side
        self.unseen_fold = random.random()

    def mean(self, function: Callable[..., float], cells: Cells) -> float:
        """Returns the metric's mean over the cells, or NaN if one of them has lost a whole side."""
        folds = sorted({fold for _, fold in cells})
        unseen_fold = folds[int(self.unseen_fold * len(folds))]
        values = []
        for (_, fold), comparison in cells.items():
            inside, outside = self._resample(comparison, fold == unseen_fold)
            if not (len(inside) and len(outside)):
                return np.nan
            values.append(function(*labelled(inside, outside)))
        return float(np.mean(values))

    def _resample(self, comparison: Comparison, with_unseen: bool) -> list[np.ndarray]:
        """Returns the ID and the OOD scores of this draw."""
        sides = []
        for index, side in enumerate(comparison):
            scores = side.scores.repeat(self.repeats[side.groups])
            if with_unseen and self.unseen_repeats[index]:
                group = _unseen_group(side, comparison[1 - index], self.unseen_places[index])
                scores = np.append(scores, group.repeat(self.unseen_repeats[index]))
            sides.append(scores)
        return sides


def _unseen_group(side: Side, other: Side, place: float) -> np.ndarray:
    """Returns the scores of a group of the side's usual size, at this place among the other side's scores."""
    size = round(len(side.scores) / side.group_count)
    return np.full(size, other.scores[int(place * len(other.scores))])
