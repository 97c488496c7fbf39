"""Measures a bundle's rates on labelled verdicts, and sets each beside what the bundle's card promised."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oodbench.line.bundle.record import BundleRecord, MistakesRecord, RateRecord, ThresholdRecord
from oodbench.stats.thresholds.rules import PartScores, by_part, mistakes, rate_of


@dataclass(frozen=True)
class RateCheck:
    """One rate, as measured and as promised. Either is None if there was nothing to measure it on."""

    name: str
    measured: RateRecord | None
    promised: RateRecord | None

    @property
    def broken(self) -> bool:
        """Whether the measured rate is clearly the higher one: the two intervals do not overlap."""
        if self.measured is None or self.promised is None:
            return False
        return self.measured.low > self.promised.high

    def to_dict(self) -> dict[str, Any]:
        """Returns the check as plain values."""
        return {
            "name": self.name,
            "measured": self.measured.to_dict() if self.measured else None,
            "promised": self.promised.to_dict() if self.promised else None,
            "broken": self.broken,
        }


def check_mistakes(record: BundleRecord, judged: pd.DataFrame) -> Iterator[RateCheck]:
    """Yields the false alarms, the misses and the shares sent to review. Each row has `score`, `label` and `part`."""
    threshold = record.threshold
    good = _scores_of(judged, "good")
    bad = _scores_of(judged, "bad")
    measured = MistakesRecord.model_validate(mistakes(threshold.value, good, bad))
    yield RateCheck("False alarms", measured.false_alarm, threshold.false_alarm)
    yield RateCheck("Misses", measured.miss, record.source_of_misses.miss)
    if judged["part"].duplicated().any():
        yield RateCheck("False alarms, per part", measured.per_part.false_alarm, threshold.per_part.false_alarm)
        yield RateCheck("Misses, per part", measured.per_part.miss, record.source_of_misses.per_part.miss)
    if threshold.review:
        band_start = threshold.review.value
        yield RateCheck("Good sent to review", _share_in_band(good, band_start, threshold), threshold.review.good)
        yield RateCheck("Bad sent to review", _share_in_band(bad, band_start, threshold), threshold.review.bad)


def check_unjudged(record: BundleRecord, is_unjudged: np.ndarray, parts: np.ndarray) -> RateCheck:
    """Returns the share of good images that are unreadable or fail the frame check, which a line rejects too."""
    promised = None
    limits = record.frame_check
    if limits:
        frames = np.arange(limits.tried)  # the card counts each as a part of its own
        promised = _as_record(rate_of(frames < limits.refused, frames))
    return RateCheck("Good ones not judged", _as_record(rate_of(is_unjudged, parts)), promised)


def _scores_of(judged: pd.DataFrame, label: str) -> PartScores:
    rows = judged[judged["label"] == label]
    return PartScores(rows["score"].to_numpy(), rows["part"].to_numpy(str))


def _share_in_band(samples: PartScores, band_start: float, threshold: ThresholdRecord) -> RateRecord | None:
    if threshold.per == "part":
        samples = by_part(samples)
    is_inside = (samples.scores > band_start) & (samples.scores <= threshold.value)
    return _as_record(rate_of(is_inside, samples.groups))


def _as_record(rate: Mapping[str, Any] | None) -> RateRecord | None:
    return RateRecord.model_validate(rate) if rate else None
