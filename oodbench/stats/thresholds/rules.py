"""The rule that turns held-out scores into a threshold, and the mistakes to expect from it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oodbench.errors import InputError
from oodbench.stats.standing_out import highest_ordinary
from oodbench.stats.thresholds.conformal import (
    Rate,
    conformal_threshold,
    least_samples,
    part_weights,
    recall_threshold,
    supported_rate,
    youden_threshold,
)


@dataclass(frozen=True)
class PartScores:
    """The scores of some samples, and the part that each belongs to."""

    scores: np.ndarray
    groups: np.ndarray
    columns: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True)  # as in `Samples.columns`

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: np.ndarray | slice) -> "PartScores":
        columns = {name: column[which] for name, column in self.columns.items()}
        return PartScores(self.scores[which], self.groups[which], columns=columns)

    @property
    def parts(self) -> int:
        return len(np.unique(self.groups))

    def where(self, column: str, value: str) -> "PartScores":
        """Returns those that have this value in one of `columns`."""
        return self[self.columns[column] == value] if len(self) else self

    def followed_by(self, other: "PartScores") -> "PartScores":
        """Returns these and the other scores together. Both have the same columns."""
        scores = np.concatenate([self.scores, other.scores])
        columns = {name: np.concatenate([column, other.columns[name]]) for name, column in self.columns.items()}
        return PartScores(scores, np.concatenate([self.groups, other.groups]), columns=columns)


@dataclass(frozen=True)
class ThresholdRule:
    """What a threshold is set for."""

    name: str  # false_alarm, recall or youden
    target: float | None
    per: str = "image"  # or part: what the target is a share of
    review: float | None = None  # the share of the good that a band below the threshold may hold
    robust: bool = False  # good samples that stand out may be bad, so they do not raise a false-alarm threshold

    @classmethod
    def of(
        cls,
        false_alarm: float | None,
        recall: float | None,
        youden: bool,
        default: float,
        per: str = "image",
        review: float | None = None,
        robust: bool = False,
    ) -> "ThresholdRule":
        """Returns the rule that these options ask for. If they name none, it holds the false-alarm rate `default`."""
        _check_fraction("--review", review)
        if per not in ("image", "part"):
            raise InputError(f"--per is image or part, not '{per}'.")
        if (false_alarm is not None) + (recall is not None) + youden > 1:
            raise InputError("Give only one of --false-alarm, --recall and --youden.")
        if youden:
            return cls("youden", None, per, review)
        if recall is not None:
            _check_fraction("--recall", recall)
            return cls("recall", recall, per, review)
        _check_fraction("--false-alarm", false_alarm)
        return cls("false_alarm", false_alarm or default, per, review, robust)

    @property
    def least_good(self) -> int:
        """The number of good parts that it needs."""
        return least_samples(self.target) if self.name == "false_alarm" and self.target else 2

    def supported_by(self, good: PartScores) -> "ThresholdRule":
        """Returns the rule with its false-alarm rate raised, if these samples are too few for it."""
        if self.name != "false_alarm" or self.target is None or not len(good):
            return self
        return dataclasses.replace(self, target=supported_rate(good.parts, self.target))

    def apply(self, good: PartScores, bad: PartScores) -> dict[str, Any]:
        """Returns the threshold for these held-out scores, with the rates to expect, as bundle.json holds them."""
        if self.name != "false_alarm" and not (len(bad) and len(good)):
            raise InputError(f"--{self.name} needs held-out good and bad samples, and this run has none of one kind.")
        counted = [by_part(side) if self.per == "part" else side for side in (good, bad)]
        value = self.threshold(*counted)
        rates = self.mistakes(value, good, bad)
        if self.review:
            rates["review"] = self._band(value, self.review, *counted)
        rule = {"rule": self.name, "target": self.target, "per": self.per, "robust": self.robust}
        return {"value": value, **rule, "standing_out": self._standing_out(*counted), **rates}

    def _standing_out(self, good: PartScores, bad: PartScores) -> int:
        """Counts the good scores that stand out, if they are enough to set a false-alarm threshold. Otherwise 0."""
        if self.name != "false_alarm":
            return 0
        ordinary = highest_ordinary(good.scores)
        trusting_all = dataclasses.replace(self, robust=False).threshold(good, bad)
        return int((good.scores > ordinary).sum()) if trusting_all > ordinary else 0

    def mistakes(self, threshold: float, good: PartScores, bad: PartScores) -> dict[str, Any]:
        """Returns the rates to expect from a threshold that this rule has set on these scores."""
        promised = {"false_alarm": "false_alarm", "recall": "miss"}.get(self.name)
        return mistakes(threshold, good, bad, promised, tuned=self.name == "youden")

    def _band(self, threshold: float, share: float, good: PartScores, bad: PartScores) -> dict[str, Any]:
        """Returns the band for review, which reaches below the threshold by as many good samples as make up `share`."""
        passed = np.sort(good.scores[good.scores <= threshold])
        count = int(round(share * (len(good) + 1), 9))
        if count < 1:
            raise InputError(
                f"{len(good)} held-out good samples cannot set a band for --review {share:g}: "
                f"{least_samples(share)} is the least that can support it."
            )
        if count >= len(passed):
            raise InputError(f"--review {share:g} would leave no part to be called good. Lower it.")
        lower = float(passed[-1 - count])

        def inside(held: PartScores) -> dict[str, Any] | None:
            return rate_of((held.scores > lower) & (held.scores <= threshold), held.groups)

        below = rate_of(bad.scores <= lower, bad.groups)
        return {"value": lower, "target": share, "good": inside(good), "bad": inside(bad), "passed": below}

    def threshold(self, good: PartScores, bad: PartScores) -> float:
        """Returns the threshold alone, for scores that are counted as they are given."""
        if self.target is None:
            return youden_threshold(good.scores, bad.scores)
        if self.name == "recall":
            return recall_threshold(bad.scores, self.target, bad.groups)
        threshold = conformal_threshold(good.scores, self.target, good.groups)
        return min(threshold, highest_ordinary(good.scores)) if self.robust else threshold


def _check_fraction(option: str, value: float | None) -> None:
    if value is not None and not 0 < value < 1:
        raise InputError(f"{option} is a fraction between 0 and 1, not {value:g}.")


def by_part(held: PartScores) -> PartScores:
    """Returns each part's highest score, since a part is rejected if any of its images is."""
    parts, membership = np.unique(held.groups, return_inverse=True)
    highest = np.full(len(parts), -np.inf)
    np.maximum.at(highest, membership, held.scores)
    return PartScores(highest.astype(held.scores.dtype), parts)


def mistakes(
    threshold: float, good: PartScores, bad: PartScores, promised: str | None = None, tuned: bool = False
) -> dict[str, Any]:
    """Returns the false-alarm and miss rates of images, and under `per_part` those of whole parts.

    The `promised` rate is the one whose own samples set the threshold, and follows from its rank among them.
    """
    per_part = _rates(threshold, by_part(good), by_part(bad), promised, tuned)
    return _rates(threshold, good, bad, promised, tuned) | {"per_part": per_part}


def _rates(threshold: float, good: PartScores, bad: PartScores, promised: str | None, tuned: bool) -> dict[str, Any]:
    return {
        "false_alarm": rate_of(good.scores > threshold, good.groups, promised == "false_alarm", tuned),
        "miss": rate_of(bad.scores <= threshold, bad.groups, promised == "miss", tuned),
    }


def rate_of(
    events: np.ndarray, groups: np.ndarray, promised: bool = False, tuned: bool = False
) -> dict[str, Any] | None:
    """Returns the share of true values as a `RateRecord` holds it, or None if there are no samples."""
    if not len(events):
        return None
    rate = Rate.of(events, groups)
    if promised:  # the threshold is one of these scores, and a new part is as likely as any of them to lie beyond it
        value = float(part_weights(groups)[events].sum() + 1) / (rate.parts + 1)
        low, high = rate.two_sided()
    else:
        value = rate.value
        low, high = rate.interval(tuned)
    return {"value": value, "low": low, "high": high, **vars(rate)}
