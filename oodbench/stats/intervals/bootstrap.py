"""Intervals for the two false-positive rates, by a Bayesian bootstrap over groups that allows for one unseen group.

Resampling alone never produces a defect that the test set lacks, so small sets look certain. Here each side has one
more group, placed where it does the most good for the lower bound and the most harm for the upper. For independent
samples that is the binomial law of the threshold's rank, followed by Clopper and Pearson's bound on the share beyond
it. The weights are the same for every comparison, so replicates can be averaged over seeds, folds and sets.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from oodbench.stats.intervals.delong import TAIL, Comparison, Side, effective_count
from oodbench.stats.metrics.separation import LEVEL

RATES = ("fpr95", "fpr95_id")
REPLICATES = 800  # each of 400 draws of the weights gives one for the lower bound and one for the upper
ENOUGH_FOR_A_QUANTILE = 59  # fewer groups than this all miss the outer 5% of scores in over 5% of test sets
_FEW = 100  # groups. With more, the unseen one's pull on the threshold fades, or it would only widen the interval
_WEIGHTS_AT_ONCE = 2_000_000
_ROUNDING = 1e-7  # so that exactly 95% of a whole number of samples counts as 95%


def replicates(comparisons: Sequence[tuple[Side, Side]], group_count: int) -> np.ndarray:
    """Returns an array of comparisons × RATES × REPLICATES: those for the lower bound, then those for the upper."""
    random, draws = np.random.default_rng(0), REPLICATES // 2
    evenly = (np.arange(draws) + 0.5) / draws  # the unseen groups decide the bounds, so their weights are stratified
    id_chance, ood_chance = random.permutation(evenly), random.permutation(evenly)
    result = np.empty((len(comparisons), len(RATES), 2, draws))
    step = max(1, _WEIGHTS_AT_ONCE // group_count)
    for start in range(0, draws, step):
        some = slice(start, start + step)
        weights = random.standard_exponential((len(evenly[some]), group_count))
        for index, (inside, outside) in enumerate(comparisons):
            result[index, ..., some] = _bounds(
                _Weighted(inside, weights), _Weighted(outside, weights), id_chance[some], ood_chance[some]
            )
    return result.reshape(len(comparisons), len(RATES), REPLICATES)


def interval(value: float, values: np.ndarray, groups: int) -> tuple[float, float]:
    """Returns the 95% interval from one rate's replicates, never narrower than the exact bound for no mistake."""
    if np.isfinite(values).sum() * TAIL < 1:
        return 0.0, 1.0
    for_low, for_high = np.array_split(values, 2)
    low, high = np.nanquantile(for_low, TAIL), np.nanquantile(for_high, 1 - TAIL)
    bound = TAIL ** (1 / groups)
    return float(min(low, value, bound)), float(max(high, value, 1 - bound))


def weighted_rates(inside: Side, outside: Side, weights: np.ndarray) -> np.ndarray:
    """Returns the RATES for each row of group weights, or NaN where a side has no weight."""
    good, bad = _Weighted(inside, weights), _Weighted(outside, weights)
    with np.errstate(invalid="ignore"):
        rates = np.stack([_id_flagged(good, bad, 1 - LEVEL), _ood_accepted(good, bad, LEVEL)])
    return np.where((good.total > 0) & (bad.total > 0), rates, np.nan)


def pool(folds: Sequence[Comparison]) -> Comparison:
    """Joins folds whose scores have different scales, by turning each score into its place among the fold's ID scores.

    An OOD score goes below the ID scores that it ties with, because both RATES count a tie as a mistake.
    """
    id_places, ood_places = [], []
    for inside, outside in folds:
        count = len(inside.scores)
        id_places.append((np.arange(count) + 0.5) / count)
        ood_places.append(np.searchsorted(inside.scores, outside.scores, "left") / count)
    return Comparison(
        Side.of(np.concatenate(id_places), np.concatenate([fold.inside.groups for fold in folds]), len(folds)),
        Side.of(np.concatenate(ood_places), np.concatenate([fold.outside.groups for fold in folds])),
    )


class _Weighted:
    """One side's distribution of scores under each row of group weights."""

    def __init__(self, side: Side, weights: np.ndarray) -> None:
        self.scores, self.folds = side.scores, side.folds
        self.groups = effective_count(np.bincount(side.groups))
        self.running = np.zeros((len(weights), len(side.scores) + 1))
        np.cumsum(weights.take(side.groups, axis=1), axis=1, dtype=float, out=self.running[:, 1:])
        self.total = self.running[:, -1]

    def share_below(self, thresholds: np.ndarray, or_equal: bool) -> np.ndarray:
        counts = np.searchsorted(self.scores, thresholds, "right" if or_equal else "left")
        return self.running[np.arange(len(counts)), counts] / self.total

    def first_above(self, weight: np.ndarray) -> np.ndarray:
        """Returns the lowest score at which the running weight passes `weight`, or else the highest score."""
        passed = self.running[:, 1:] > weight[:, None]
        passed[:, -1] = True
        return self.scores[passed.argmax(axis=1)]

    def unseen_share(self, chance: np.ndarray) -> np.ndarray:
        """Returns the share of all weight that one more group has, at these quantiles of its Beta distribution."""
        return 1 - (1 - chance) ** (1 / self.groups)

    def unseen_tail(self, chance: np.ndarray) -> np.ndarray:
        """Returns the share of weight that may lie beyond all scores. Each pooled fold has such a tail of its own."""
        share = special.betaincinv(self.folds, self.groups, chance) if self.folds > 1 else self.unseen_share(chance)
        return share * min(1, _FEW * self.folds / self.groups)

    @property
    def has_a_quantile(self) -> bool:
        return self.groups / self.folds >= ENOUGH_FOR_A_QUANTILE


def _id_flagged(good: _Weighted, bad: _Weighted, missed: np.ndarray | float) -> np.ndarray:
    return 1 - good.share_below(bad.first_above(missed * bad.total + _ROUNDING), or_equal=False)


def _ood_accepted(good: _Weighted, bad: _Weighted, accepted: np.ndarray | float) -> np.ndarray:
    return bad.share_below(good.first_above(accepted * good.total - _ROUNDING), or_equal=True)


def _bounds(good: _Weighted, bad: _Weighted, id_chance: np.ndarray, ood_chance: np.ndarray) -> np.ndarray:
    """Returns RATES × (lower, upper) × draws: the unseen groups are judged rightly, and then wrongly."""
    unseen_id, unseen_ood = good.unseen_share(id_chance), bad.unseen_share(ood_chance)
    seen_id, seen_ood = 1 - unseen_id, 1 - unseen_ood
    id_tail, ood_tail = good.unseen_tail(id_chance), bad.unseen_tail(ood_chance)
    fewest_flagged = seen_id * _id_flagged(good, bad, (1 - LEVEL) / seen_ood)
    most_flagged = unseen_id + seen_id * _id_flagged(good, bad, 1 - LEVEL / (1 - ood_tail))
    coarseness = (good.folds - 1) / (2 * good.groups)  # a place within a fold is only known to about half a group
    fewest_accepted = seen_ood * _ood_accepted(good, bad, 1 - (1 - LEVEL) / seen_id - coarseness)
    most_accepted = unseen_ood + seen_ood * _ood_accepted(good, bad, LEVEL / (1 - id_tail))
    # Among few groups, the unseen tail may be the whole outer 5%, and then nothing bounds the threshold.
    if not bad.has_a_quantile:
        most_flagged[ood_tail > 1 - LEVEL] = 1
    if not good.has_a_quantile:
        most_accepted[id_tail > 1 - LEVEL] = 1
    return np.array([[fewest_flagged, most_flagged], [fewest_accepted, most_accepted]])
