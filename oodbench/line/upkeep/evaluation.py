"""What `oodbench.evaluate` returns, and how that follows from a table of labelled verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from oodbench.errors import InputError
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.judging.verdict import LAST_COLUMNS
from oodbench.line.upkeep.findings import Finding, overall
from oodbench.line.upkeep.rate_checks import (
    AurocCheck,
    RateCheck,
    check_auroc,
    check_by,
    check_mistakes,
    check_unjudged,
    check_variants,
)
from oodbench.set_names import BY

_ABOVE_EVERY_THRESHOLD = float(np.finfo(np.float32).max)  # AUROC takes no infinite score


@dataclass(frozen=True)
class Evaluation:
    """What `oodbench.evaluate` found."""

    rates: list[RateCheck]
    auroc_check: AurocCheck
    verdicts: pd.DataFrame  # the table of `Bundle.score`, with the `label` and `part` of each row that counts
    notes: list[str]

    @property
    def finding(self) -> Finding:
        """`as promised`, `worse`, or `too few to tell`."""
        deciding = [rate.finding for rate in self.rates if rate.decides]
        if self.auroc_check.finding:
            deciding.append(self.auroc_check.finding)
        return overall(deciding, further=[rate.finding for rate in self.rates if not rate.decides])

    @property
    def mostly_missed(self) -> list[RateCheck]:
        """The misses of the whole and of each variant by which most bad parts pass, whatever the card says."""
        return [rate for rate in self.rates if rate.lets_most_pass]

    @property
    def auroc(self) -> float | None:
        """None unless there are good and bad images."""
        measured = self.auroc_check.measured
        return measured.value if measured else None

    @property
    def false_alarms(self) -> list[str]:
        """The good files with the verdict `bad`, the highest score first."""
        rows = self.verdicts.query("label == 'good' and verdict == 'bad'")
        return rows.sort_values("score", ascending=False)["file"].tolist()

    @property
    def misses(self) -> list[str]:
        """The bad files with the verdict `good` or `review`, the lowest score first."""
        rows = self.verdicts.query("label == 'bad' and verdict in ['good', 'review']")
        return rows.sort_values("score")["file"].tolist()

    @property
    def is_flattered(self) -> bool:
        """Whether an update may have learnt from this data's mistakes, which are then left out."""
        return self.auroc_check.is_flattered

    def as_flattered(self) -> "Evaluation":
        """Returns the same figures as ones that can break a promise, but not confirm one."""
        rates = [replace(rate, is_flattered=True) for rate in self.rates]
        auroc_check = replace(self.auroc_check, is_flattered=True)
        return replace(self, rates=rates, auroc_check=auroc_check)

    def to_dict(self) -> dict[str, Any]:
        """Returns all but the table of verdicts as plain values, as `--json` prints them."""
        return {
            "finding": self.finding,
            "rates": [rate.to_dict() for rate in self.rates],
            "auroc": self.auroc,
            "auroc_check": self.auroc_check.to_dict(),
            "false_alarms": self.false_alarms,
            "misses": self.misses,
            "notes": self.notes,
        }


def measure(record: BundleRecord, verdicts: pd.DataFrame, earlier_notes: Sequence[str]) -> Evaluation:
    """Counts as a line does: what the locator missed, or is unlike its variant, is rejected.

    Other errors are neither false alarms nor misses.
    """
    is_missed = verdicts["missed"]
    is_unjudged = (verdicts["verdict"] == "error") & ~is_missed
    if is_unjudged.all():
        raise InputError(f"No image could be judged, such as {_first_error(verdicts)}.")
    is_unlocated = is_missed & verdicts["score"].isna()
    scores = verdicts["score"].mask(is_unlocated, _ABOVE_EVERY_THRESHOLD)
    judged = verdicts.assign(score=scores)[~is_unjudged]

    rates = [*check_mistakes(record, judged), *check_variants(record, judged), *check_by(record, judged)]
    notes = list(earlier_notes)
    if record.has_learnt_since_export:
        notes.append("These figures hold only if the images of the bundle's updates were picked from other data.")
    if is_unlocated.any():
        notes.append(f"The locator missed {is_unlocated.sum():,} rows. They count as rejected, as on a line.")
    unlike = verdicts[is_missed & ~is_unlocated]
    if len(unlike):
        notes.append(f"{len(unlike):,} images count as rejected for their look, such as {_first_error(unlike)}.")
    if is_unjudged.any():
        is_good = verdicts["label"] == "good"
        rates.append(check_unjudged(record, is_unjudged[is_good].to_numpy(), verdicts["part"][is_good].to_numpy(str)))
        notes.append(_note_on_errors(verdicts[is_unjudged]))
    first_columns = [name for name in verdicts if name not in (*LAST_COLUMNS, "missed", "hash")]
    first_columns = [name for name in first_columns if not name.startswith(BY)]
    return Evaluation(rates, check_auroc(record, judged), verdicts[[*first_columns, *LAST_COLUMNS]], notes)


def _note_on_errors(errors: pd.DataFrame) -> str:
    counts = " and ".join(f"{count:,} {label}" for label, count in errors["label"].value_counts().items())
    example = _first_error(errors)
    return f"{counts} images could not be judged, and are neither false alarms nor misses, such as {example}."


def _first_error(errors: pd.DataFrame) -> str:
    first = errors.iloc[0]
    return f"{first['file']} ({first['error']})"
