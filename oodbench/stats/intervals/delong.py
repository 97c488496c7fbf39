"""The sampling error of AUROC, by DeLong's method with Obuchowski's extension to clustered samples.

An AUROC's error is, to first order, a sum of one term for each group of samples: its influence. Influences add and
subtract as the AUROCs do, which gives means over seeds, folds and sets, and paired differences, with no further theory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

TAIL = 0.025  # on each side of a 95% interval
LARGE = 500  # groups on the smaller side


@dataclass(frozen=True)
class Side:
    """The ID or the OOD scores of one comparison in ascending order, with the group of each."""

    scores: np.ndarray
    groups: np.ndarray
    folds: int = 1  # how many were pooled

    @classmethod
    def of(cls, scores: np.ndarray, groups: np.ndarray, folds: int = 1) -> "Side":
        order = np.argsort(scores, kind="stable")
        return cls(scores[order], groups[order], folds)


class Comparison(NamedTuple):
    """The ID and the OOD scores that one fit gave to one test set."""

    inside: Side
    outside: Side


def influence(inside: Side, outside: Side, group_count: int) -> np.ndarray:
    """Returns each group's term of the AUROC's error. Their squares add up to its variance."""
    total = np.zeros(group_count)
    for side, other, sign in ((outside, inside, 1), (inside, outside, -1)):
        below = np.searchsorted(other.scores, side.scores, "left") + np.searchsorted(other.scores, side.scores, "right")
        placement = below / (2 * len(other.scores))
        groups = np.count_nonzero(np.bincount(side.groups))
        scale = np.sqrt(groups / (groups - 1)) if groups > 1 else np.nan
        total += np.bincount(side.groups, sign * scale * (placement - placement.mean()) / len(placement), group_count)
    return total


def tied_share(inside: Side, outside: Side) -> float:
    """Returns the share of pairs of an ID and an OOD score that are equal."""
    equal = np.searchsorted(inside.scores, outside.scores, "right") - np.searchsorted(inside.scores, outside.scores)
    return float(equal.mean() / len(inside.scores))


def effective_count(weights: np.ndarray) -> float:
    """Returns the number of equal groups that are as informative as groups of these weights (Kish's)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def interval(auroc: float, terms: np.ndarray, least: float) -> tuple[float, float]:
    """Returns an AUROC's 95% interval. `least` counts the groups of the smaller side.

    A test set that happens to lack a hard kind of defect has a high AUROC and little spread. So the interval also holds
    the one that would follow from one more group at chance level, and any change from a kind too rare to be drawn.
    On large data that kind is taken to be at chance level too, and otherwise to be ranked entirely wrong.
    """
    if least < 2 or np.isnan(terms).any():  # a fold with a single group on one side has no spread to measure
        return 0.0, 1.0
    seen = TAIL ** (1 / least)  # a kind with a share above 1 - seen is rarely absent from `least` groups
    bounds = [auroc * seen, 1 - (1 - auroc) * seen]
    if 1e-12 < auroc < 1 - 1e-12:
        if least >= LARGE:
            bounds = [auroc * seen + 0.5 * (1 - seen)]
        error = float(np.linalg.norm(terms))
        padded = (least * auroc + 0.5) / (least + 1)
        padded_error = np.hypot(least * error, padded - 0.5) / (least + 1)
        bounds += [*_on_the_logit_scale(auroc, error, least), *_on_the_logit_scale(padded, padded_error, least)]
    return float(min(bounds)), float(max(bounds))


def _on_the_logit_scale(auroc: float, error: float, least: float) -> np.ndarray:
    half = special.stdtrit(least - 1, 1 - TAIL) * error / (auroc * (1 - auroc))
    return special.expit(special.logit(auroc) + np.array([-half, half]))


def paired_error(terms: np.ndarray, least: float, skill: float) -> float:
    """Returns the standard error of a difference, from the difference of the influences.

    Two detectors may agree on every group that was drawn and differ on a rare kind, which one leaves at chance and the
    other sees as well as usual: `skill` above chance. The error is at least what makes the interval allow for that.
    """
    rare = 1 - TAIL ** (1 / least)
    return float(max(np.linalg.norm(terms), skill * rare / special.stdtrit(least - 1, 1 - TAIL)))


def paired(difference: float, terms: np.ndarray, least: float, skill: float = 0.0) -> tuple[float, float, float]:
    """Returns the interval and the two-sided p-value of a difference, from the difference of the influences."""
    if least < 2 or np.isnan(terms).any():
        return -1.0, 1.0, 1.0
    error = paired_error(terms, least, skill)
    half = special.stdtrit(least - 1, 1 - TAIL) * error
    p = 2 * special.stdtr(least - 1, -abs(difference) / error) if error > 1e-15 else float(abs(difference) < 1e-12)
    return float(difference - half), float(difference + half), float(p)


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Returns the p-values with Holm's correction for testing them all."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
