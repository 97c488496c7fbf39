"""`oodbench.evaluate`: a bundle's mistakes on newly labelled parts, beside what its card promised."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oodbench import progress
from oodbench.data.labels.rows import Labels, groups_by_pattern
from oodbench.data.pixels import content_hash
from oodbench.data.sources.tables import normalise
from oodbench.draft.layout import labels_of
from oodbench.errors import InputError, suggest
from oodbench.line.bundle.card import promised_misses
from oodbench.line.judging.bundle import Bundle, load
from oodbench.line.judging.decoding import worst
from oodbench.line.judging.inputs import Part
from oodbench.stats.metrics.separation import compute_metrics
from oodbench.stats.thresholds.rules import PartScores, by_part, mistakes, rate_of

RateFields = Mapping[str, Any]  # as a `RateRecord` holds it


@dataclass(frozen=True)
class RateCheck:
    """One rate. Either side is None if there was nothing to measure it on."""

    name: str
    measured: RateFields | None
    promised: RateFields | None

    @property
    def broken(self) -> bool:
        """Whether the measured rate is clearly the higher one: the two intervals do not overlap."""
        return bool(self.measured and self.promised and self.measured["low"] > self.promised["high"])


@dataclass(frozen=True)
class Evaluation:
    rates: list[RateCheck]
    auroc: float | None
    verdicts: pd.DataFrame  # those of `Bundle.score`, with the `label` and `part` of each row that counts
    notes: list[str]

    def wrong(self, label: str) -> list[str]:
        """Returns the files of the false alarms for `good`, or of the misses for `bad`, the worst first."""
        rows = self.verdicts[(self.verdicts["label"] == label) & (self.verdicts["verdict"] != "error")]
        rows = rows[(rows["verdict"] == "bad") == (label == "good")]
        return rows.sort_values("score", ascending=label == "bad")["file"].tolist()


def evaluate(
    bundle: str | Path,
    labelled: str | Path,
    *,
    good: Sequence[str] = (),
    bad: Sequence[str] = (),
    unlabelled: Sequence[str] = (),
    columns: Mapping[str, str | None] | None = None,
    group_pattern: str | None = None,
    category: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    plugins: Sequence[str | Path] = (),
    device: str | None = None,
    quiet: bool = False,
) -> Evaluation:
    """Measure a bundle on a folder or table that `oodbench init` understands. The arguments are those of the command.

    `columns` may name a table's `file`, `label` and `group` columns.
    """
    named = dict.fromkeys(["file", "label", "group"]) | dict(columns or {})
    labels, keys = labels_of(Path(labelled).expanduser(), good, bad, named, group_pattern, unlabelled, encoding, header)
    notes = [f"{len(labels.unlabelled):,} images have no label, and are left out."] if labels.unlabelled else []
    rows = _chosen_rows(labels, category, notes)
    with progress.shown(not quiet), load(bundle, plugins=plugins, device=device) as loaded:
        loaded.warns_of_drift = False
        if not keys.keys() & {"group", "group_pattern"}:
            _name_parts_as_the_bundle_does(loaded, labels)
        table = _verdicts(loaded, labels, rows)
        if loaded.seen is None:
            notes.append("This bundle does not record its images, so any that it was fitted on flatter these figures.")
        elif (seen := _is_seen(table, loaded.seen)).all():
            raise InputError(f"The bundle was fitted or calibrated on every image of {labelled}. Give it newer parts.")
        elif seen.any():
            notes.append(f"{seen.sum():,} images are left out, since the bundle was fitted or calibrated on them.")
            table = table[~seen]
        judged = _as_the_line_counts(table)
        if table["missed"].any():
            notes.append(f"The locator missed {table['missed'].sum():,} rows. They count as rejected, as on a line.")
        if len(errors := table.drop(index=judged.index)):
            example = f"{errors['file'].iloc[0]} ({errors['error'].iloc[0]})"
            if judged.empty:
                raise InputError(f"No image could be judged, such as {example}.")
            counts = " and ".join(f"{count:,} {label}" for label, count in errors["label"].value_counts().items())
            notes.append(
                f"{counts} images could not be judged, and are neither false alarms nor misses, such as {example}."
            )
        is_bad = (judged["label"] == "bad").to_numpy()
        auroc = compute_metrics(is_bad, judged["score"])["auroc"] if is_bad.any() and not is_bad.all() else None
        rates = list(_rate_checks(loaded, judged))
        if len(errors):
            rates.append(_unjudged(loaded, table[table["label"] == "good"]))
        return Evaluation(rates, auroc, table.drop(columns=["hash", "missed"]), notes)


def _name_parts_as_the_bundle_does(bundle: Bundle, labels: Labels) -> None:
    """Finds the parts with the `group_pattern` of the bundle's run, if it had one and all the files' names match it."""
    if pattern := (bundle.record.table or {}).get("group_pattern"):
        with suppress(InputError):
            labels.columns["group"] = groups_by_pattern(labels.table, pattern, labels.files)


def _is_seen(table: pd.DataFrame, hashes: np.ndarray) -> pd.Series:
    """Returns which rows the bundle knows. One that the locator missed has no pixels, and goes with its image."""
    is_known = table["hash"].isin(hashes)
    return is_known | (table["missed"] & table["file"].isin(table["file"][is_known]))


def _as_the_line_counts(table: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows that have a score, and those that the locator missed with a score above every threshold."""
    rows = table[(table["verdict"] != "error") | table["missed"]]
    return rows.assign(score=rows["score"].mask(rows["missed"], np.finfo(np.float32).max))


def _chosen_rows(labels: Labels, category: str | None, notes: list[str]) -> np.ndarray:
    chosen, categories = np.ones(len(labels.ids), bool), labels.names("category")
    if category is not None:
        if normalise(category) not in categories:
            raise InputError(f"--category {category}: the data has no such one. {suggest(category, categories)}")
        chosen &= labels.columns["category"] == normalise(category)
    elif len(categories) > 1:
        raise InputError(f"The data has the categories {', '.join(categories)}. Choose the bundle's with --category.")
    if "split" in labels.columns:
        chosen &= labels.columns["split"] == "test"
        notes.append("The data has its own split, and only its test side is used.")
    return np.flatnonzero(chosen)


def _verdicts(bundle: Bundle, labels: Labels, rows: np.ndarray) -> pd.DataFrame:
    """Returns a row for each labelled one. If a locator finds several features in its image, the worst counts."""
    groups, found = labels.columns.get("group", labels.files), []
    with progress.task("scoring", len(rows)) as advance:
        for row in rows:
            told = {key: str(labels.columns[key][row]) for key in ("feature", "template") if key in labels.columns}
            box = labels.boxes[row].tolist() if labels.boxes is not None and not bundle.decoder.locator else None
            verdict = worst(bundle.verdicts([Part(labels.files[row], box=box, **told)]))
            cells = {name: getattr(verdict, name) for name in bundle.columns}
            cells |= {
                "label": "bad" if labels.is_bad[row] else "good",
                "part": str(groups[row]),
                "missed": verdict.missed,
            }
            found.append(cells | {"hash": 0 if verdict.pixels is None else content_hash(verdict.pixels.tobytes())})
            advance(1)
    return pd.DataFrame(found)


def _unjudged(bundle: Bundle, good: pd.DataFrame) -> RateCheck:
    """Returns the share of good images that are unreadable or fail the frame check, which a line rejects too."""
    limits, promised = bundle.record.frame_check, None
    if limits:
        promised = rate_of(np.arange(limits.tried) < limits.refused, np.arange(limits.tried))
    measured = rate_of(((good["verdict"] == "error") & ~good["missed"]).to_numpy(), good["part"].to_numpy(str))
    return RateCheck("Good ones not judged", measured, promised)


def _rate_checks(bundle: Bundle, judged: pd.DataFrame) -> Iterator[RateCheck]:
    good, bad = (
        PartScores(rows["score"].to_numpy(), rows["part"].to_numpy(str))
        for rows in (judged[judged["label"] == label] for label in ("good", "bad"))
    )
    measured, threshold = mistakes(bundle.threshold, good, bad), bundle.manifest["threshold"]
    misses = promised_misses(bundle.manifest)
    yield RateCheck("False alarms", measured["false_alarm"], threshold["false_alarm"])
    yield RateCheck("Misses", measured["miss"], misses["miss"])
    if judged["part"].duplicated().any():
        for name, key, card in (("False alarms", "false_alarm", threshold), ("Misses", "miss", misses)):
            yield RateCheck(f"{name}, per part", measured["per_part"][key], card.get("per_part", {}).get(key))
    if band := threshold.get("review"):
        for label, held in (("good", good), ("bad", bad)):
            held = by_part(held) if threshold["per"] == "part" else held
            inside = (held.scores > band["value"]) & (held.scores <= bundle.threshold)
            yield RateCheck(f"{label.capitalize()} sent to review", rate_of(inside, held.groups), band[label])
