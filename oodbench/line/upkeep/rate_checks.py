"""Measures a bundle's rates and AUROC on labelled verdicts, and sets each beside what the bundle's card promised."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oodbench.line.bundle.record import (
    AurocRecord,
    BundleRecord,
    MistakesRecord,
    RateRecord,
    ThresholdRecord,
    source_of_misses,
)
from oodbench.line.judging.verdict import VERDICTS
from oodbench.line.upkeep.findings import Finding, Shortfall, compare, without_confirming
from oodbench.set_names import BY, ID_SET, VARIANT
from oodbench.stats.estimates import estimate
from oodbench.stats.thresholds.conformal import MOST_MISSES
from oodbench.stats.thresholds.rules import PartScores, by_part, mistakes, rate_of
from oodbench.stats.thresholds.variants import in_another_mix, thresholds_together

_REVIEW = VERDICTS.index("review")  # later verdicts reject a part


@dataclass(frozen=True)
class RateCheck:
    """One rate, as measured and as promised. Either is None if there was nothing to measure it on."""

    name: str
    measured: RateRecord | None
    promised: RateRecord | None
    decides: bool = False  # whether it must be confirmed before the whole is as promised
    limit: float = 1  # to which it is held if nothing was promised
    bad_parts: str = ""  # in words, if these are the misses of the whole or of a variant
    is_flattered: bool = False  # whether mistakes may have been taken out of the data

    @property
    def finding(self) -> Finding:
        finding = self._compare()
        return without_confirming(finding) if self.is_flattered else finding

    def _compare(self) -> Finding:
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

    @property
    def lets_most_pass(self) -> bool:
        """Whether these are the misses of the whole or of a variant, and most of those bad parts passed."""
        return bool(self.bad_parts and self.measured and self.measured.value > MOST_MISSES)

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
    promised: AurocRecord | None  # None for a bundle that comes from no run
    is_flattered: bool = False  # whether mistakes may have been taken out of the data

    @property
    def finding(self) -> Finding | None:
        if self.promised is None:
            return None
        measured = _lack_of(self.measured) if self.measured else None
        finding = compare(measured, _lack_of(self.promised), is_rate=False)
        return without_confirming(finding) if self.is_flattered else finding

    def to_dict(self) -> dict[str, Any]:
        """Returns the check as plain values."""
        measured = self.measured.to_dict() if self.measured else None
        promised = self.promised.to_dict() if self.promised else None
        return {"measured": measured, "promised": promised, "finding": self.finding}


def _shortfall(rate: RateRecord) -> Shortfall:
    return Shortfall(rate.value, rate.low, rate.high)


def _lack_of(auroc: AurocRecord) -> Shortfall:
    return Shortfall(1 - auroc.value, 1 - auroc.ci_high, 1 - auroc.ci_low)


def check_auroc(record: BundleRecord, judged: pd.DataFrame) -> AurocCheck:
    """Measures the AUROC with the interval that a leaderboard gives it, in which the images of a part count once."""
    promised = record.run.auroc if record.run else None
    is_bad = (judged["label"] == "bad").to_numpy()
    if is_bad.all() or not is_bad.any():
        return AurocCheck(None, promised)
    samples = {"is_ood": is_bad, "score": judged["score"].to_numpy(), "group": judged["part"].to_numpy()}
    scores = pd.DataFrame({"detector": "", "seed": 0, "fold": 0, "set": ID_SET, **samples})
    if record.variants:
        scores[VARIANT] = judged["variant"].to_numpy()
    estimated = estimate(scores)["", ID_SET]
    low, high = estimated.interval("auroc")
    return AurocCheck(AurocRecord(value=estimated.auroc, ci_low=low, ci_high=high), promised)


def check_mistakes(record: BundleRecord, judged: pd.DataFrame) -> Iterator[RateCheck]:
    """Yields the false alarms, the misses and the shares sent to review.

    Each row has `verdict`, `variant`, `label` and `part`. The verdict `error` counts as rejected.
    """
    threshold, promised_misses = _promises(record, judged)
    good = _verdicts_on(judged, "good")
    bad = _verdicts_on(judged, "bad")
    measured = _mistakes_in(judged)
    yield RateCheck("False alarms", measured.false_alarm, threshold.false_alarm, decides=True)
    yield RateCheck("Misses", measured.miss, promised_misses.miss, decides=True, limit=MOST_MISSES, bad_parts="in all")
    if judged["part"].duplicated().any():
        yield RateCheck("False alarms, per part", measured.per_part.false_alarm, threshold.per_part.false_alarm)
        yield RateCheck("Misses, per part", measured.per_part.miss, promised_misses.per_part.miss)
    if threshold.review:
        yield RateCheck("Good sent to review", _share_for_review(good, threshold), threshold.review.good)
        yield RateCheck("Bad sent to review", _share_for_review(bad, threshold), threshold.review.bad)


def check_variants(record: BundleRecord, judged: pd.DataFrame) -> Iterator[RateCheck]:
    """Yields the false alarms and the misses of each variant among the rows."""
    for name, variant in record.variants.items():
        if variant.threshold:
            misses = source_of_misses(variant.threshold, variant.tested).miss
            own = judged[judged["variant"] == name]
            yield from _check_subset(
                record, f"variant {name}", own, variant.threshold.false_alarm, misses, f"of {name}"
            )


def check_by(record: BundleRecord, judged: pd.DataFrame) -> Iterator[RateCheck]:
    """Yields the false alarms and the misses for each value of the rows' columns that start with BY."""
    for column in (name.removeprefix(BY) for name in judged if name.startswith(BY)):
        for value, own in judged.groupby(BY + column):
            on_card = record.by.get(column, {}).get(value)
            promised = (on_card.false_alarm, on_card.miss) if on_card else (None, None)
            yield from _check_subset(record, f"{column} {value}", own, *promised)


def _check_subset(
    record: BundleRecord,
    title: str,
    rows: pd.DataFrame,
    false_alarm: RateRecord | None,
    miss: RateRecord | None,
    bad_parts: str = "",
) -> Iterator[RateCheck]:
    """Where the card has no rate for these rows, as for a new lot, they are held to what it promises of all."""
    measured = _mistakes_in(rows)
    threshold, of_all = _promises(record, rows)
    if measured.false_alarm:
        yield RateCheck(f"False alarms, {title}", measured.false_alarm, false_alarm or threshold.false_alarm)
    if measured.miss:
        limit = max(MOST_MISSES, of_all.miss.high) if of_all.miss else MOST_MISSES
        yield RateCheck(f"Misses, {title}", measured.miss, miss, limit=limit, bad_parts=bad_parts)


def _promises(record: BundleRecord, rows: pd.DataFrame) -> tuple[ThresholdRecord, MistakesRecord]:
    """Returns the card's threshold and the source of its misses. Variants count as often as they occur in the rows."""
    names = set(rows["variant"])
    present = {name: own for name, own in record.variants.items() if name in names}
    thresholds = {name: own.threshold for name, own in present.items() if own.threshold}
    if not thresholds:
        return record.threshold, record.source_of_misses
    together = thresholds_together({name: own.to_dict() for name, own in thresholds.items()})
    threshold = ThresholdRecord.model_validate(together | _in_the_mix_of(rows, thresholds))
    on_test_set = {name: own.tested for name, own in present.items() if own.tested}
    tested = MistakesRecord.model_validate(_in_the_mix_of(rows, on_test_set)) if on_test_set else None
    return threshold, source_of_misses(threshold, tested)


def _in_the_mix_of(rows: pd.DataFrame, rates: Mapping[str, MistakesRecord]) -> dict[str, Any]:
    """Returns these variants' rates together, each weighted by its good rows for false alarms, and else by its bad."""

    def mixed(each: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        together = {}
        for mistake, label in (("false_alarm", "good"), ("miss", "bad")):
            counts = Counter(rows["variant"][rows["label"] == label])
            together[mistake] = in_another_mix([own[mistake] for own in each], [counts[name] for name in rates])
        return together

    of_images = [own.to_dict() for own in rates.values()]
    return mixed(of_images) | {"per_part": mixed([own["per_part"] for own in of_images])}


def check_unjudged(record: BundleRecord, is_unjudged: np.ndarray, parts: np.ndarray) -> RateCheck:
    """Returns the share of good images that are unreadable or fail the frame check, which a line rejects too."""
    promised = None
    limits = record.frame_check
    if limits:
        frames = np.arange(limits.tried)  # the card counts each as a part of its own
        promised = _as_record(rate_of(frames < limits.refused, frames))
    return RateCheck("Good ones not judged", _as_record(rate_of(is_unjudged, parts)), promised)


def _mistakes_in(rows: pd.DataFrame) -> MistakesRecord:
    return MistakesRecord.model_validate(mistakes(_REVIEW, _verdicts_on(rows, "good"), _verdicts_on(rows, "bad")))


def _verdicts_on(judged: pd.DataFrame, label: str) -> PartScores:
    """Returns the verdicts on the rows with this label as their places in `VERDICTS`, which rise as scores do."""
    rows = judged[judged["label"] == label]
    return PartScores(
        np.array([VERDICTS.index(verdict) for verdict in rows["verdict"]], float), rows["part"].to_numpy(str)
    )


def _share_for_review(verdicts: PartScores, threshold: ThresholdRecord) -> RateRecord | None:
    if threshold.per == "part":
        verdicts = by_part(verdicts)
    return _as_record(rate_of(verdicts.scores == _REVIEW, verdicts.groups))


def _as_record(rate: Mapping[str, Any] | None) -> RateRecord | None:
    return RateRecord.model_validate(rate) if rate else None
