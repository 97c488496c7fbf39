"""Computes cells and writes their files. Cells that share a fit are fitted once and scored together."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from oodbench import progress
from oodbench.engine.state import Unstorable
from oodbench.errors import Skip, describe, is_full_disk
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells import latency, replay
from oodbench.runs.cells.chunks import ChunkedSet, scored_sets
from oodbench.runs.cells.contents import FittedCell, scores_in
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.cells.logs import Logs
from oodbench.runs.experiment.backbones import Backbones
from oodbench.runs.final.threshold_samples import Exposure
from oodbench.runs.planning.plan import Cell, Group, Plan


@dataclass(frozen=True)
class Stop:
    """Why a row ended without a result: one of the two is given."""

    failure: str = ""
    skipped: str = ""


@dataclass(frozen=True)
class CellRunner:
    """Computes the cells of a plan that an executor hands it: first `fit`, then `finish`. Each worker has a copy.

    A detector's error does not leave these methods. It stops the detector's row, and the other rows go on.
    """

    plan: Plan
    backbones: Backbones
    store: RunStore
    logs: Logs
    stopped: dict[str, Stop] = field(default_factory=dict)  # by the row's name
    resizing_seconds: float | None = None  # the part of the latency that all rows share. None: measure no latency

    @property
    def fit_cache(self) -> FitCache:
        """The fits of the plan's cells."""
        return FitCache(self.plan, self.backbones)

    def fit(self, group: Group) -> list[FittedCell]:
        """Makes the group's one fit and calibrates it for each cell. Returns the cells that have not failed."""
        cells = [cell for cell in group if self.applies(cell)]
        if not cells:
            return []
        first = cells[0]
        fitted_cells = []
        with self._stopping_on_errors(*cells):
            if first.row.entry.tune:
                fitted = self.fit_cache.tune(first)
                fitted_cells = [FittedCell(cell, fitted) for cell in cells]
            else:
                fitted = self.fit_cache.fit(first)
                for cell in cells:
                    with self._stopping_on_errors(cell):
                        variant = self.fit_cache.variant(cell, fitted, cell.row.detector)
                        fitted_cells.append(FittedCell(cell, variant))
            self.logs.curves(first.title, fitted.logs)
            for training in self.backbones.trainings.values():
                self.logs.curves(training.title, training.logs)
        return fitted_cells

    def finish(self, fitted_cells: Sequence[FittedCell]) -> None:
        """Scores what no stored chunk holds yet, and writes the cells' files."""
        if not fitted_cells:
            return
        for set_name in scored_sets(self.plan.fold_of(fitted_cells[0].cell)):
            fitted_cells = self._score(fitted_cells, set_name)
            if not fitted_cells:
                return
        for one in fitted_cells:
            with self._stopping_on_errors(one.cell):
                self._write(one)

    def chunked_set(self, fitted_cells: Sequence[FittedCell], set_name: str) -> ChunkedSet:
        """Returns one set of the cells' fold, to be scored by their detectors."""
        samples = scored_sets(self.plan.fold_of(fitted_cells[0].cell))[set_name]
        cell_keys = [one.cell.key for one in fitted_cells]
        return ChunkedSet(self.store, cell_keys, [one.fitted for one in fitted_cells], set_name, samples)

    def still_holds(self, cell: Cell) -> bool:
        """Returns whether the cell's stored fit gives its stored scores. An error means no, and shows when it runs."""
        stored = self.store.read_cell(cell.key)
        if stored is None:
            return False
        arrays, _ = stored
        try:
            with progress.hidden():
                return replay.still_holds(cell, self.fit_cache, scores_in(arrays))
        except (Exception, SystemExit) as error:
            if is_full_disk(error):
                raise
            return False

    def applies(self, cell: Cell) -> bool:
        """Returns False for a final cell whose row has turned out to need the other one."""
        if cell.if_reads_holdout is None:
            return True
        first = self.plan.cells_of(cell.row)[0]
        stored = self.store.read_cell(first.key)
        if stored is None:
            return True
        _, info = stored
        return self.exposure(first, info).read_holdout == cell.if_reads_holdout

    def exposure(self, cell: Cell, info: Mapping[str, Any]) -> Exposure:
        """Returns what a finished cell has seen of its fold. `info` is from the cell's file."""
        fold = self.plan.fold_of(cell)
        return Exposure.of(cell.row, self.backbones.declared, self.plan.protocol, fold, info["used_holdout"])

    def fail(self, cells: Sequence[Cell], reason: str) -> None:
        """Stops the rows of cells that were lost with their worker."""
        for cell in cells:
            self._stop(cell, Stop(failure=reason))
            progress.say(f"  {cell.title} failed: {reason}")

    def outcome(self) -> Plan:
        """Returns the plan, with the reason on each row that has stopped."""
        rows = []
        for row in self.plan.rows:
            stop = self.stopped.get(row.name)
            rows.append(dataclasses.replace(row, failure=stop.failure, skipped=stop.skipped) if stop else row)
        return dataclasses.replace(self.plan, rows=tuple(rows))

    def _stop(self, cell: Cell, stop: Stop) -> None:
        """Ends the cell's row. A final cell is on no leaderboard, so its row goes on without it."""
        if not cell.final_fold:
            self.stopped[cell.row.name] = stop

    @contextmanager
    def _stopping_on_errors(self, *cells: Cell) -> Iterator[None]:
        """Whatever goes wrong inside ends these rows and no others. A full disk is no row's fault, and ends the run."""
        try:
            yield
        except Skip as reason:
            for cell in cells:
                self._stop(cell, Stop(skipped=str(reason) or "it does not apply"))
        except (Exception, SystemExit) as error:
            if is_full_disk(error):
                raise
            for cell in cells:
                self._stop(cell, Stop(failure=describe(error)))
                log = self.logs.traceback(cell.title, error)
                progress.say(f"  {cell.title} failed: {describe(error)} (see {log})")

    def _score(self, fitted_cells: Sequence[FittedCell], set_name: str) -> list[FittedCell]:
        """Scores one set, and returns the cells that did not fail on it."""
        succeeded = []
        with self._stopping_on_errors(*(one.cell for one in fitted_cells)):
            results = self.chunked_set(fitted_cells, set_name).score()
            for one, scored in zip(fitted_cells, results, strict=True):
                with self._stopping_on_errors(one.cell):
                    one.add_scores(set_name, scored)
                    succeeded.append(one)
        return succeeded

    def _write(self, one: FittedCell) -> None:
        fold = self.plan.fold_of(one.cell)
        one.complete(fold, self.backbones)
        one.info |= latency.measure(one, fold, self.resizing_seconds)
        try:
            replay.record(one.cell, one.fitted)
        except Unstorable as error:  # the cell is then reused by its key alone
            one.info["unstorable"] = str(error)
        self.store.write_cell(one.cell.key, one.arrays, one.info)
