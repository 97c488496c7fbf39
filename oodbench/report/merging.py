"""Joins runs on the same data, and other tools' scores, into one run directory."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from oodbench.errors import InputError
from oodbench.files.local_paths import LocalPaths
from oodbench.files.outputs import check_output
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry
from oodbench.report.api import write_results
from oodbench.report.external_scores import external_row
from oodbench.report.page.picture_choice import choose_pictures, shows_pictures
from oodbench.report.publishing import next_state
from oodbench.run_directory.commit import finish_commit
from oodbench.run_directory.records import RowRecord, RunRecord
from oodbench.run_directory.store import TABLES, RunStore
from oodbench.stats.score_matrix import SAMPLE_KEY


def merge(
    folders: Sequence[Path],
    out: Path,
    added: Mapping[str, Path],
    access: Sequence[str],
    registry: Registry | None = None,
) -> None:
    """The first run supplies the name and the settings of the report. The runs themselves are left as they are.

    With a `registry`, for the plugins' metrics, the leaderboard is written as well.
    """
    stores = [RunStore(folder) for folder in folders]
    records = [_without_local_folders(store.read_run()) for store in stores]
    for store, record in zip(stores, records, strict=True):
        if record.fingerprint != records[0].fingerprint:
            found = "".join(f"\n  {line}" for line in describe_differences(records[0], record))
            raise InputError(f"{folders[0]} and {store.folder} cannot be merged, because their data differs:{found}")
        if not (store.folder / "scores.parquet").is_file():
            raise InputError(f"{store.folder} has no scores.parquet, which merging needs.")
    finish_commit(out)
    occupied = out.exists() and any(out.glob("[!.]*"))
    if occupied and ((out / "cells").exists() or not RunStore(out).read_run().merged):
        raise InputError(f"{out} holds a run of its own. Choose another --out.")
    check_output(out, inputs=folders)
    settings = records[0].to_dict() | {"rows": [], "backbones": [], "command": "", "merged": []}
    settings.pop("figures", None)
    merged = RunRecord.model_validate(settings)
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    for store, record in zip(stores, records, strict=True):
        _add_run(merged, tables, store, record)
    for name, file in added.items():
        if any(row.name == name for row in merged.rows):
            raise InputError(f"--add {name}: the run has a row of that name.")
        row, scores = external_row(name, file, access, pd.concat(tables["scores"]))
        merged.rows.append(row)
        tables["scores"].append(scores)
    if not all(map(shows_pictures, folders)):
        choose_pictures(out, shown=False)
    with next_state(RunStore(out)) as staged:
        for name, parts in tables.items():
            if parts:
                staged.write_table(name, pd.concat(parts, ignore_index=True))
        staged.write_record(merged)
        if registry:
            write_results(staged, registry)


def _without_local_folders(record: RunRecord) -> RunRecord:
    return RunRecord.model_validate(LocalPaths(record.protocol).hide_in_record(record.to_dict()))


def _add_run(merged: RunRecord, tables: dict[str, list[pd.DataFrame]], store: RunStore, record: RunRecord) -> None:
    """A row that is already here adds its new seeds. Another detector of the same name is renamed after its run."""
    suffix = f"@{store.folder.resolve().name}"
    own = {kind: table for kind in TABLES if (table := store.read_table(kind)) is not None}
    own = LocalPaths(store.read_run().protocol).hide_in_tables(own)
    if "pictures" in own:  # they belong to no row
        tables["pictures"] = [pd.concat([*tables["pictures"], own.pop("pictures")]).drop_duplicates(SAMPLE_KEY)]
    merged.merged += record.origins
    merged.notes = list(dict.fromkeys([*merged.notes, *record.notes]))
    if record.profile != merged.profile:
        merged.notes.append(f"The rows from {store.folder.resolve().name} ran with the profile {record.profile}.")
    _add_backbones(merged, record, suffix)
    for row in record.rows:
        name = row.name
        twin = next((other for other in merged.rows if other.name == name), None)
        if twin and row.status != "ok":
            continue
        if twin and twin.status != "ok":
            merged.rows.remove(twin)
            twin = None
        pooled = twin is not None and _same_detector(twin, row)
        seeds = {cell.seed for cell in row.cells}
        if twin and pooled:
            seeds -= {cell.seed for cell in twin.cells}
            twin.cells += [cell for cell in row.cells if cell.seed in seeds]
        else:
            _add_row(merged.rows, row, suffix)
        for kind, table in own.items():
            chosen = table[table["detector"] == name].assign(detector=row.name)
            if "seed" in table:
                tables[kind].append(chosen[chosen["seed"].isin(seeds)])
            elif not pooled:
                tables[kind].append(chosen)


def _add_backbones(merged: RunRecord, record: RunRecord, suffix: str) -> None:
    """A backbone whose name is taken by another gets the suffix, in the rows of `record` too."""
    entries, renamed = merged.protocol["backbones"], {}
    for name, entry in record.protocol["backbones"].items():
        renamed[name] = name if entries.get(name, entry) == entry else name + suffix
        entries[renamed[name]] = entry
    for row in record.rows:
        row.backbones = [renamed.get(name, name) for name in row.backbones]
    for backbone in record.backbones:
        backbone.name = renamed.get(backbone.name, backbone.name)
    known = {backbone.key for backbone in merged.backbones}
    merged.backbones += [backbone for backbone in record.backbones if backbone.key not in known]


def _add_row(rows: list[RowRecord], row: RowRecord, suffix: str) -> None:
    """A name that is taken gets the suffix. So does an entry, unless the row extends its sweep."""
    while any(other.name == row.name for other in rows):
        row.name += suffix
        row.entry += suffix
    siblings = [other for other in rows if other.entry == row.entry]
    if any(not row.swept or list(other.swept) != list(row.swept) for other in siblings):
        row.entry += suffix
    rows.append(row)


def _same_detector(one: RowRecord, other: RowRecord) -> bool:
    """Older runs did not record what code a row had; for them only equal cell keys show it."""
    if one.identity and other.identity:
        return one.identity == other.identity
    return bool({cell.key for cell in one.cells if cell.key} & {cell.key for cell in other.cells})


def describe_differences(one: RunRecord, other: RunRecord) -> list[str]:
    """Says why two runs have different fingerprints."""
    settings = [dict(_flat(Protocol(**run.protocol).model_dump(include={"input", "data"}))) for run in (one, other)]
    found = [
        f"{key}: {json.dumps(settings[0][key])} against {json.dumps(settings[1][key])}"
        for key in settings[0]
        if settings[1].get(key, settings[0][key]) != settings[0][key] and not key.endswith(("credit", "by_hand"))
    ]
    for role in dict.fromkeys([*one.data, *other.data]):
        first, second = one.data.get(role), other.data.get(role)
        if not (first and second):
            found.append(f"data.{role}: only the {'first' if first else 'second'} has it")
        elif first.used != second.used:
            found.append(f"data.{role}: {first.used:,} against {second.used:,} samples")
        elif first.hash != second.hash and not any(line.startswith("input.") for line in found):
            found.append(f"data.{role}: as many samples, but other pixels, labels or order")
    return found or ["the same images and labels are in other groups, boxes or folds"]


def _flat(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flat(item, f"{prefix}{key}.")
    else:
        yield prefix[:-1], value
