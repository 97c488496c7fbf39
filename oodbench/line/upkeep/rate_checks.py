"""Measures a bundle's rates and AUROC on labelled verdicts, and sets each beside what the bundle's card promised."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oodbench.line.bundle.record import AurocRecord, BundleRecord, MistakesRecord, RateRecord, ThresholdRecord
from oodbench.line.upkeep.findings import Finding, Shortfall, compare
from oodbench.set_names import ID_SET
from oodbench.stats.estimates import estimate
from oodbench.stats.thresholds.rules import PartScores, by_part, mistakes, rate_of

# What the misses are held to where the card gives no rate. No detector that misses most bad parts is as promised.
MOST_MISSES = 0.5


@dataclass(frozen=True)
class RateCheck:
    """One rate, as measured and as promised. Either is None if there was nothing to measure it on."""

    name: str
    measured: RateRecord | None
    promised: RateRecord | None
    decides: bool = False  # whether it must be confirmed before the whole is as promised
    limit: float = 1  # to which it is held if nothing was promised

    @property
    def finding(self) -> Finding:
        if self.promised is not None:
            measured = _shortfall(self.measured) if self.measured else None
            return compare(measured, _shortfall(self.promised), is_rate=True)
        if self.measured and self.measured.low > self.limit:
            return "worse"
        return "as promised" if self.measured and self.measured.high <= self.limit else "too few to tell"

    @property
    def broken(self) -> bool:
        """Whether the measured rate is clearly the higher one."""
        return self.finding == "worse"

    def to_dict(self) -> dict[str, Any]:
        """Returns the check as plain values."""
        return {
            "name": self.name,
            "measured": self.measured.to_dict() if self.measured else None,
            "promised": self.promised.to_dict() if self.promised else None,
            "broken": self.broken,
            "finding": self.finding,
        }


@dataclass(frozen=True)
class AurocCheck:
    """The AUROC as measured, which is None unless there are good and bad images, and as on the card."""

    measured: AurocRecord | None
    promised: AurocRecord

    @property
    def finding(self) -> Finding:
        measured = _lack_of(self.measured) if self.measured else None
        return compare(measured, _lack_of(self.promised), is_rate=False)

    def to_dict(self) -> dict[str, Any]:
        """Returns the check as plain values."""
        measured = self.measured.to_dict() if self.measured else None
        return {"measured": measured, "promised": self.promised.to_dict(), "finding": self.finding}


def _shortfall(rate: RateRecord) -> Shortfall:
    return Shortfall(rate.value, rate.low, rate.high)


def _lack_of(auroc: AurocRecord) -> Shortfall:
    return Shortfall(1 - auroc.value, 1 - auroc.ci_high, 1 - auroc.ci_low)


def check_auroc(record: BundleRecord, judged: pd.DataFrame) -> AurocCheck:
    """Measures the AUROC with the interval that a leaderboard gives it, in which the images of a part count once."""
    is_bad = (judged["label"] == "bad").to_numpy()
    if is_bad.all() or not is_bad.any():
        return AurocCheck(None, record.run.auroc)
    samples = {"is_ood": is_bad, "score": judged["score"].to_numpy(), "group": judged["part"].to_numpy()}
    scores = pd.DataFrame({"detector": "", "seed": 0, "fold": 0, "set": ID_SET, **samples})
    estimated = estimate(scores)["", ID_SET]
    low, high = estimated.interval("auroc")
    return AurocCheck(AurocRecord(value=estimated.auroc, ci_low=low, ci_high=high), record.run.auroc)


def check_mistakes(record: BundleRecord, judged: pd.DataFrame) -> Iterator[RateCheck]:
    """Yields the false alarms, the misses and the shares sent to review. Each row has `score`, `label` and `part`."""
    threshold = record.threshold
    good = _scores_of(judged, "good")
    bad = _scores_of(judged, "bad")
    measured = MistakesRecord.model_validate(mistakes(threshold.value, good, bad))
    yield RateCheck("False alarms", measured.false_alarm, threshold.false_alarm, decides=True)
    yield RateCheck("Misses", measured.miss, record.source_of_misses.miss, decides=True, limit=MOST_MISSES)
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
