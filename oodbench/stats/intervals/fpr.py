"""Intervals for the two false-positive rates, by a Bayesian bootstrap over groups that allows for one unseen group.

Resampling alone never produces a defect that the test set lacks, so small sets look certain. Here each side has one
more group, placed where it does the most good for the lower bound and the most harm for the upper. For independent
samples that is the binomial law of the threshold's rank, followed by Clopper and Pearson's bound on the share beyond
it. The weights are the same for every comparison, so replicates can be averaged over seeds, folds and sets.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from oodbench.stats.comparison import Comparison, Side
from oodbench.stats.intervals.delong import TAIL
from oodbench.stats.metrics.separation import LEVEL

RATES = ("fpr95", "fpr95_id")
DRAWS = 400  # of the weights. Each gives one replicate for the lower bound and one for the upper
ENOUGH_FOR_A_QUANTILE = 59  # fewer groups than this all miss the outer 5% of scores in over 5% of test sets
_FEW = 100  # groups. With more, the unseen one's pull on the threshold fades, or it would only widen the interval
_WEIGHTS_AT_ONCE = 2_000_000  # which bounds the memory
_ROUNDING = 1e-7  # so that exactly 95% of a whole number of samples counts as 95%


def replicates(comparisons: Sequence[Comparison], group_count: int) -> np.ndarray:
    """Returns an array of comparisons × RATES × (for the lower bound, for the upper) × DRAWS."""
    random = np.random.default_rng(0)
    evenly = (np.arange(DRAWS) + 0.5) / DRAWS  # the unseen groups decide the bounds, so their weights are stratified
    id_quantiles = random.permutation(evenly)
    ood_quantiles = random.permutation(evenly)
    result = np.empty((len(comparisons), len(RATES), 2, DRAWS))
    step = max(1, _WEIGHTS_AT_ONCE // group_count)
    for start in range(0, DRAWS, step):
        draws = slice(start, start + step)
        weights = random.standard_exponential((len(evenly[draws]), group_count))
        for index, comparison in enumerate(comparisons):
            if not index or comparison.inside is not comparisons[index - 1].inside:  # a fit's sets share that side
                good = _Resampled(comparison.inside, weights, id_quantiles[draws])
            bad = _Resampled(comparison.outside, weights, ood_quantiles[draws])
            result[index, ..., draws] = [_bounds_of_id_flagged(good, bad), _bounds_of_ood_accepted(good, bad)]
    return result


def interval(value: float, replicates: np.ndarray, groups: int) -> tuple[float, float]:
    """Returns the 95% interval from one rate's replicates, never narrower than the exact bound for no mistake."""
    for_low, for_high = replicates
    exact = TAIL ** (1 / groups)
    low = min(np.quantile(for_low, TAIL), value, exact)
    high = max(np.quantile(for_high, 1 - TAIL), value, 1 - exact)
    return float(low), float(high)


def paired_interval(difference: float, one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """Returns the 95% interval of one rate minus another, from their replicates.

    For each bound, the unseen groups favour one detector and harm the other.
    """
    low = np.quantile(one[0] - other[1], TAIL)
    high = np.quantile(one[1] - other[0], 1 - TAIL)
    return float(min(low, difference)), float(max(high, difference))


def pool(folds: Sequence[Comparison]) -> Comparison:
    """Joins folds whose scores have different scales, by turning each score into its place among the fold's ID scores.

    An OOD score goes below the ID scores that it ties with, because both RATES count a tie as a mistake.
    """
    id_places = []
    ood_places = []
    for inside, outside in folds:
        count = len(inside.scores)
        id_places.append((np.arange(count) + 0.5) / count)
        ood_places.append(np.searchsorted(inside.scores, outside.scores, "left") / count)
    return Comparison(
        Side.of(np.concatenate(id_places), np.concatenate([fold.inside.groups for fold in folds]), len(folds)),
        Side.of(np.concatenate(ood_places), np.concatenate([fold.outside.groups for fold in folds])),
    )


class _Resampled:
    """One side's distribution of scores in each of several draws. Arguments and results have an item for each draw.

    Attributes:
        groups: The number of equal groups that are as informative as this side's (Kish's effective size).
        unseen: The share of all weight that one more group has.
        unseen_tail: The share of weight that may lie beyond all scores. Each pooled fold has such a tail of its own.
    """

    def __init__(self, side: Side, weights: np.ndarray, quantiles: np.ndarray) -> None:
        """`weights` is draws × groups. `quantiles` places the unseen group's weight in its Beta distribution."""
        self.scores = side.scores
        self.folds = side.folds
        sizes = np.bincount(side.groups)
        self.groups = float(sizes.sum() ** 2 / np.square(sizes).sum())
        self._running = np.zeros((len(weights), len(side.scores) + 1))
        np.cumsum(weights.take(side.groups, axis=1), axis=1, out=self._running[:, 1:])
        self._total = self._running[:, -1]
        self.unseen = 1 - (1 - quantiles) ** (1 / self.groups)
        tail = special.betaincinv(self.folds, self.groups, quantiles) if self.folds > 1 else self.unseen
        self.unseen_tail = tail * min(1, _FEW * self.folds / self.groups)

    def share_below(self, thresholds: np.ndarray, or_equal: bool) -> np.ndarray:
        counts = np.searchsorted(self.scores, thresholds, "right" if or_equal else "left")
        return self._running[np.arange(len(counts)), counts] / self._total

    def quantile(self, share: np.ndarray, rounding: float) -> np.ndarray:
        """Returns the lowest score at which the running weight passes this share of all, or else the highest score."""
        passed = self._running[:, 1:] > (share * self._total + rounding)[:, None]
        passed[:, -1] = True
        return self.scores[passed.argmax(axis=1)]

    def lacks_its_outer_scores(self) -> np.ndarray:
        """Marks the draws in which the unseen tail is the whole outer 5%, so that nothing bounds a threshold."""
        is_small = self.groups / self.folds < ENOUGH_FOR_A_QUANTILE
        return is_small & (self.unseen_tail > 1 - LEVEL)


def _bounds_of_id_flagged(good: _Resampled, bad: _Resampled) -> tuple[np.ndarray, np.ndarray]:
    """Returns `fpr95` if the unseen groups are judged rightly, and if they are judged wrongly."""

    def flagged(missed: np.ndarray) -> np.ndarray:
        threshold = bad.quantile(missed, _ROUNDING)
        return (1 - good.unseen) * (1 - good.share_below(threshold, or_equal=False))

    fewest = flagged((1 - LEVEL) / (1 - bad.unseen))
    most = good.unseen + flagged(1 - LEVEL / (1 - bad.unseen_tail))
    most[bad.lacks_its_outer_scores()] = 1
    return fewest, most


def _bounds_of_ood_accepted(good: _Resampled, bad: _Resampled) -> tuple[np.ndarray, np.ndarray]:
    """Returns `fpr95_id` if the unseen groups are judged rightly, and if they are judged wrongly."""

    def accepted(id_accepted: np.ndarray) -> np.ndarray:
        threshold = good.quantile(id_accepted, -_ROUNDING)
        return (1 - bad.unseen) * bad.share_below(threshold, or_equal=True)

    coarseness = (good.folds - 1) / (2 * good.groups)  # a place within a fold is only known to about half a group
    fewest = accepted(1 - (1 - LEVEL) / (1 - good.unseen) - coarseness)
    most = bad.unseen + accepted(LEVEL / (1 - good.unseen_tail))
    most[good.lacks_its_outer_scores()] = 1
    return fewest, most
