"""Joins runs on the same data, and other tools' scores, into one run directory."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from oodbench.errors import InputError
from oodbench.files.local_paths import LocalPaths
from oodbench.files.outputs import check_output
from oodbench.registry import Registry
from oodbench.report.api import write_results
from oodbench.report.data_differences import describe_differences, have_same_data
from oodbench.report.external_scores import external_row
from oodbench.report.page.picture_choice import choose_pictures, shows_pictures
from oodbench.report.publishing import next_state
from oodbench.run_directory import suspects
from oodbench.run_directory.commit import finish_commit
from oodbench.run_directory.records import RowRecord, RunRecord
from oodbench.run_directory.store import RunStore
from oodbench.stats.score_matrix import SAMPLE_KEY


def merge(
    folders: Sequence[Path],
    out: Path,
    added: Mapping[str, Path],
    access: Sequence[str],
    registry: Registry,
    pictures: bool | None,
) -> None:
    """Writes a run directory with the rows of all these runs, which are left as they are.

    Args:
        folders: The runs. The first supplies the name and the settings of the report.
        out: A new directory, or an earlier merge.
        added: Files of other tools' scores, by the names of their rows.
        access: What those tools had access to.
        registry: For plugins' metrics and citations.
        pictures: Whether the page shows the samples. With None it does not if any of the runs, or `out`, does not.
    """
    runs = [_StoredRun.read(folder) for folder in folders]
    for first, run in itertools.combinations_with_replacement(runs, 2):
        _check_mergeable(first, run)
    _check_target(out, folders)
    merged = _MergedRun(runs[0].record)
    for run in runs:
        merged.add_run(run)
    for name, file in added.items():
        merged.add_external_scores(name, file, access)
    if pictures is None:
        pictures = all(shows_pictures(folder) for folder in [*folders, out])
    choose_pictures(out, pictures)
    with next_state(RunStore(out)) as staged:
        staged.write_tables(merged.tables())
        staged.write_record(merged.record)
        is_copy = len(folders) == 1 and not added
        write_results(staged, registry, earlier=RunStore(folders[0]) if is_copy else None)


@dataclass(frozen=True)
class _StoredRun:
    """A run that is to be merged, without any local folders that it may name."""

    folder: Path
    record: RunRecord
    tables: dict[str, pd.DataFrame]

    @classmethod
    def read(cls, folder: Path) -> Self:
        store = RunStore(folder)
        record = store.read_record()
        local_paths = LocalPaths(record.protocol.to_dict())
        record = RunRecord.model_validate(local_paths.hide_in_record(record.to_dict()))
        return cls(folder, record, local_paths.hide_in_tables(store.read_tables()))

    @property
    def name(self) -> str:
        return self.folder.resolve().name


def _check_mergeable(first: _StoredRun, run: _StoredRun) -> None:
    if not have_same_data(first.record, run.record):
        found = "".join(f"\n  {line}" for line in describe_differences(first.record, run.record))
        raise InputError(f"{first.folder} and {run.folder} cannot be merged, because their data differs:{found}")
    if "scores" not in run.tables:
        raise InputError(f"{run.folder} has no scores.parquet, which merging needs.")


def _check_target(out: Path, folders: Sequence[Path]) -> None:
    finish_commit(out)
    is_occupied = any(out.glob("[!.]*"))
    if is_occupied and ((out / "cells").exists() or not RunStore(out).read_record().merged):
        raise InputError(f"{out} holds a run of its own. Choose another --out.")
    check_output(out, inputs=folders)


class _MergedRun:
    """The record and the tables of a merge, as it grows. A name that is taken gets the suffix `@RUN`."""

    def __init__(self, first: RunRecord) -> None:
        settings = first.to_dict() | {"rows": [], "backbones": [], "command": "", "merged": []}
        settings.pop("figures", None)
        self.record = RunRecord.model_validate(settings)
        self._pieces: dict[str, list[pd.DataFrame]] = defaultdict(list)  # of each table

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {name: pd.concat(pieces, ignore_index=True) for name, pieces in self._pieces.items()}
        if "pictures" in tables:
            tables["pictures"] = tables["pictures"].drop_duplicates(SAMPLE_KEY)
        if "marks" in tables:
            tables["marks"] = tables["marks"].drop_duplicates("sample")
        if "suspects" in tables:
            tables["suspects"] = suspects.choose(self._pieces["suspects"])
        return tables

    def add_run(self, run: _StoredRun) -> None:
        self.record.merged += run.record.origins
        self.record.notes = list(dict.fromkeys([*self.record.notes, *run.record.notes]))
        if run.record.data.keys() - self.record.data.keys():  # it has loaded a set that no earlier run's rows read
            self.record.data = run.record.data | self.record.data
            self.record.folds = run.record.folds
            self.record.fingerprint = run.record.fingerprint
        if run.record.profile != self.record.profile:
            self.record.notes.append(f"The rows from {run.name} ran with the profile {run.record.profile}.")
        if run.record.label_review and not self.record.label_review:
            self.record.label_review = run.record.label_review
        for name in ("pictures", "marks"):
            if name in run.tables:
                self._pieces[name].append(run.tables[name])
        self._add_backbones(run)
        for row in run.record.rows:
            self._add_row(run, row)

    def add_external_scores(self, name: str, file: Path, access: Sequence[str]) -> None:
        if self._row_named(name) is not None:
            raise InputError(f"--add {name}: the run has a row of that name.")
        row, scores = external_row(name, file, access, pd.concat(self._pieces["scores"]))
        self.record.rows.append(row)
        self._pieces["scores"].append(scores)

    def _add_backbones(self, run: _StoredRun) -> None:
        """Adds the run's backbones. One that gets the suffix is renamed in the run's rows too."""
        entries = self.record.protocol.backbones
        new_names = {}
        for name, entry in run.record.protocol.backbones.items():
            is_taken = entries.get(name, entry) != entry
            new_names[name] = f"{name}@{run.name}" if is_taken else name
            entries[new_names[name]] = entry
        for row in run.record.rows:
            row.backbones = [new_names.get(name, name) for name in row.backbones]
        known = {backbone.key for backbone in self.record.backbones}
        for backbone in run.record.backbones:
            backbone.name = new_names.get(backbone.name, backbone.name)
            if backbone.key not in known:
                self.record.backbones.append(backbone)

    def _add_row(self, run: _StoredRun, row: RowRecord) -> None:
        """Adds a row. If the same detector is here already, only the seeds that it lacks are added."""
        namesake = self._row_named(row.name)
        if namesake is None:
            self._add_new_row(run, row)
        elif row.status != "ok":
            return
        elif namesake.status != "ok":
            self.record.rows.remove(namesake)
            self._add_new_row(run, row)
        elif _marks(namesake) & _marks(row):
            self._add_seeds(run, row, namesake)
        else:
            self._add_new_row(run, row)

    def _add_new_row(self, run: _StoredRun, row: RowRecord) -> None:
        """Adds a row under a free name. Its entry gets a name of its own too, unless the row extends that sweep."""
        own = _tables_of(run, row)
        suffix = f"@{run.name}"
        while self._row_named(row.name) is not None:
            row.name += suffix
            row.entry += suffix
        siblings = [other for other in self.record.rows if other.entry == row.entry]
        if any(not row.swept or list(other.swept) != list(row.swept) for other in siblings):
            row.entry += suffix
        self.record.rows.append(row)
        for name, table in own.items():
            self._pieces[name].append(table.assign(detector=row.name))

    def _add_seeds(self, run: _StoredRun, row: RowRecord, merged: RowRecord) -> None:
        seeds = {cell.seed for cell in row.cells} - {cell.seed for cell in merged.cells}
        merged.cells += [cell for cell in row.cells if cell.seed in seeds]
        for name, table in _tables_of(run, row).items():
            if "seed" in table:  # the others hold the first seed alone
                self._pieces[name].append(table[table["seed"].isin(seeds)])
            elif name == "suspects":  # the earlier run may lack them
                self._pieces[name].append(table)

    def _row_named(self, name: str) -> RowRecord | None:
        return next((row for row in self.record.rows if row.name == name), None)


def _tables_of(run: _StoredRun, row: RowRecord) -> dict[str, pd.DataFrame]:
    return {name: table[table["detector"] == row.name] for name, table in run.tables.items() if "detector" in table}


def _marks(row: RowRecord) -> set[str]:
    """Returns the digests that cover a row's code, parameters and weights. Rows that share one are one detector."""
    return set(filter(None, [row.identity, *(cell.key for cell in row.cells)]))
