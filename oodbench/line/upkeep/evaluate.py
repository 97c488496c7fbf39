"""`oodbench.evaluate`: a bundle's mistakes on newly labelled parts, beside what its card promised."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oodbench import progress
from oodbench.data.labels.columns import values_to_report
from oodbench.data.labels.rows import Labels
from oodbench.data.parts.part_names import UnmatchedFile, name_parts
from oodbench.data.sample_store import content_hash
from oodbench.data.sources.tables import normalise
from oodbench.draft.labelled_data import read_labelled_data
from oodbench.draft.options import LabelOptions
from oodbench.errors import InputError, suggest
from oodbench.files.earlier import keeping_earlier
from oodbench.files.outputs import check_output
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.judging.bundle import Bundle, load
from oodbench.line.judging.inputs import Part, variant_in_path, variants_in_table
from oodbench.line.judging.verdict import as_row, worst
from oodbench.line.station.verdict_table import VERDICT_TABLE, csv_line
from oodbench.line.upkeep.evaluation import Evaluation, measure
from oodbench.set_names import BY


def evaluate(
    bundle: str | Path,
    labelled: str | Path,
    *,
    out: str | Path | None = None,
    good: Sequence[str] = (),
    bad: Sequence[str] = (),
    unlabelled: Sequence[str] = (),
    file_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    group_pattern: str | None = None,
    category: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    annotations: str | None = None,
    plugins: Sequence[str | Path] = (),
    device: str | None = None,
    quiet: bool = False,
) -> Evaluation:
    """Measure a bundle's false alarms and misses on newly labelled parts, beside what its card promised.

    Images that the bundle was fitted or calibrated on are left out, and so is the training side of a split. If the
    bundle has learnt in an update and knows some of the images, the rest may lack its mistakes, and the finding is not
    `as promised`.

    Args:
        bundle: The bundle's file.
        labelled: A folder of good and bad images, or a table of labels, as `oodbench init` takes them.
        out: A CSV file for each image's verdict and label. An earlier table of verdicts there is kept in `earlier/`.
        good: The labels or subfolders that mean good, if their names do not say so.
        bad: Those that mean bad.
        unlabelled: Those to leave out.
        file_column: The table's column of file names, if it is not found.
        label_column: The table's column of labels, if it is not found.
        group_column: The table's column that says which part an image shows, if it is not found.
        group_pattern: A regular expression that finds the part in each file's name. By default the bundle's.
        category: The category to measure on, if the data has several.
        encoding: The table's encoding, if it is not UTF-8.
        header: False for a table without one. Its columns are then called 1, 2 and so on.
        annotations: `labelme`, `coco`, `voc` or `yolo`, if the images have several kinds; `none` to ignore them.
        plugins: The plugin files that the bundle needs.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default the best one present.
        quiet: Show no progress.

    Returns:
        An object with the `finding`, which is `as promised`, `worse` or `too few to tell`; `rates`; `auroc` (None
        unless there are good and bad images); the files of the `false_alarms` and `misses` with the worst first;
        `notes`; and `verdicts`: the table of `Bundle.score` with each image's `label` and `part`. Each rate has a
        `name`; `measured` and `promised`, each None or with a `value` and its 95% interval from `low` to `high`; its
        own `finding`; and `broken`, which is True if that is `worse`. `auroc_check` has `measured`, `promised` and
        `finding` too, with intervals from `ci_low` to `ci_high`.

    Raises:
        InputError: If the labels are ambiguous, or no image is both new to the bundle and can be judged.

    Example:
        >>> result = oodbench.evaluate("parts.ood", "next-week")  # doctest: +SKIP
        >>> result.finding  # doctest: +SKIP
        'as promised'
        >>> [(rate.name, rate.measured.value, rate.broken) for rate in result.rates]  # doctest: +SKIP
        [('False alarms', 0.04, False), ('Misses', 0.1, False)]
    """
    labelled = Path(labelled).expanduser()
    out = Path(out).expanduser() if out else None
    if out:
        check_output(out, VERDICT_TABLE, inputs=[bundle, labelled])
    options = LabelOptions(
        good=good,
        bad=bad,
        unlabelled=unlabelled,
        file_column=file_column,
        label_column=label_column,
        group_column=group_column,
        group_pattern=group_pattern,
        encoding=encoding,
        header=header,
        annotations=annotations,
    )
    with progress.shown(not quiet), load(bundle, plugins=plugins, device=device) as loaded:
        loaded.warns_of_drift = False
        options = dataclasses.replace(options, variant_column=loaded.decoder.table.variant)
        labels, table_keys = read_labelled_data(labelled, options)
        rows = _rows_to_judge(labels, category)
        part_names = _part_names(labels, table_keys, loaded.record)
        verdicts = _judge(loaded, labels, rows, part_names)
        verdicts = verdicts.assign(**_by_columns(labels, rows, loaded.record))
        unseen, seen_notes = _without_seen(verdicts, loaded, labelled)
        evaluation = measure(loaded.record, unseen, [*_notes_on_data(labels), *seen_notes])
        if loaded.record.has_learnt_since_export and len(unseen) < len(verdicts):
            evaluation = evaluation.as_flattered()
        if out:
            _write_table(evaluation.verdicts, out)
    return evaluation


def _rows_to_judge(labels: Labels, category: str | None) -> np.ndarray:
    """Returns the numbers of the rows that are in the category, and on the test side if there is a split."""
    is_chosen = np.ones(len(labels.ids), bool)
    categories = labels.names("category")
    if category is not None:
        if normalise(category) not in categories:
            raise InputError(f"--category {category}: the data has no such one. {suggest(category, categories)}")
        is_chosen &= labels.columns["category"] == normalise(category)
    elif len(categories) > 1:
        raise InputError(f"The data has the categories {', '.join(categories)}. Choose the bundle's with --category.")
    if "split" in labels.columns:
        is_chosen &= labels.columns["split"] == "test"
    return np.flatnonzero(is_chosen)


def _notes_on_data(labels: Labels) -> list[str]:
    notes = labels.annotation_notes()
    if labels.unlabelled:
        notes.append(f"{len(labels.unlabelled):,} images have no label, and are left out.")
    if "split" in labels.columns:
        notes.append("The data has its own split, and only its test side is used.")
    return notes


def _part_names(labels: Labels, table_keys: Mapping[str, Any], record: BundleRecord) -> list[str]:
    """Returns the part that each row shows.

    A column or pattern of the new data comes first. Then comes the pattern of the bundle's run, if all the files' names
    match it, and last whatever views those names suggest.
    """
    is_stated = "group" in table_keys or "group_pattern" in table_keys
    if not is_stated and record.table and record.table.group_pattern:
        with suppress(UnmatchedFile):
            return name_parts(labels.files, pattern=record.table.group_pattern)
    return [str(name) for name in labels.columns.get("group", labels.files)]


def _judge(bundle: Bundle, labels: Labels, rows: np.ndarray, part_names: Sequence[str]) -> pd.DataFrame:
    """Returns the table of verdicts, with `label`, `part`, `missed` and the `hash` of the pixels.

    If a locator finds several features in a row's image, the worst counts.
    """
    columns = bundle.columns()
    variants = _named_variants(labels, bundle.record)
    table = []
    with progress.task("scoring", len(rows)) as advance:
        for row in rows:
            part = _as_part(labels, row, has_locator=bundle.decoder.locator is not None)
            verdict = worst(bundle.verdicts([part], variant=variants[row]))
            label = "bad" if labels.is_bad[row] else "good"
            pixel_hash = 0 if verdict.pixels is None else content_hash(verdict.pixels.tobytes())
            table.append([*as_row(verdict, columns), label, part_names[row], verdict.missed, pixel_hash])
            advance(1)
    return pd.DataFrame(table, columns=[*columns, "label", "part", "missed", "hash"])


def _named_variants(labels: Labels, record: BundleRecord) -> list[str | None]:
    """Returns the variant that each row's column or subfolder names. The others are recognised."""
    folder = labels.table.path
    if folder.is_dir():
        return [variant_in_path(file, folder, record) for file in labels.files]
    return variants_in_table(labels.table, record)


def _by_columns(labels: Labels, rows: np.ndarray, record: BundleRecord) -> dict[str, np.ndarray]:
    """Returns these rows of the `by` columns of the bundle's run, as far as the new data has them."""
    names = record.table.by if record.table and record.table.by else ()
    filled = [name for name in names if name in labels.table and any(labels.table.text(name, required=False))]
    return {BY + normalise(name): values_to_report(labels.table, name)[rows] for name in filled}


def _as_part(labels: Labels, row: int, has_locator: bool) -> Part:
    """A bundle with a locator is not given the labelled box, since it must find its own on a line."""
    stated = {key: str(labels.columns[key][row]) for key in ("feature", "template") if key in labels.columns}
    box = None
    if labels.boxes is not None and not has_locator:
        box = labels.boxes[row].tolist()
    return Part(labels.files[row], box=box, **stated)


def _without_seen(verdicts: pd.DataFrame, bundle: Bundle, labelled: Path) -> tuple[pd.DataFrame, list[str]]:
    """Leaves out the images that the bundle was fitted or calibrated on. Returns the others, and any note on that."""
    if bundle.seen is None:
        return verdicts, ["This bundle does not record its images, so any that it was fitted on flatter these figures."]
    is_seen = verdicts["hash"].isin(bundle.seen)
    is_of_seen_image = verdicts["file"].isin(verdicts["file"][is_seen])
    is_seen |= verdicts["missed"] & is_of_seen_image  # a feature that the locator missed has no pixels of its own
    if is_seen.all():
        raise InputError(f"The bundle was fitted or calibrated on every image of {labelled}. Give it newer parts.")
    if not is_seen.any():
        return verdicts, []
    first = verdicts["file"][is_seen].iloc[0]
    note = f"Images that the bundle was fitted or calibrated on are left out: {is_seen.sum():,}, such as {first}."
    return verdicts[~is_seen], [note]


def _write_table(verdicts: pd.DataFrame, out: Path) -> None:
    rows = [verdicts.columns, *verdicts.itertuples(index=False)]
    with keeping_earlier(out) as partial:
        partial.write_bytes(b"".join(map(csv_line, rows)))
