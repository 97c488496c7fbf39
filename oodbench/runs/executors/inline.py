"""Runs cells in this process. Those that share a fit are fitted once and scored together."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from oodbench import progress
from oodbench.contract.detector import Detector
from oodbench.data.folds.splits import Fold
from oodbench.data.samples import Samples
from oodbench.engine import state
from oodbench.engine.batches.views import View
from oodbench.engine.fitted import Fitted
from oodbench.errors import Skip, describe, is_full_disk
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells import chunks, heatmaps, leave_one_out, replay
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.cells.logs import Logs
from oodbench.runs.experiment.backbones import BackboneReplica, Backbones
from oodbench.runs.final.threshold_samples import Exposure
from oodbench.runs.planning.plan import Cell, Group, Plan, sharing_fits
from oodbench.set_names import HOLDOUT, ID_SET
from oodbench.stats.metrics.mistakes import WRONG

LEFT_OUT = "left_out"  # the array of a cell with the scores of its training samples
DIAGRAM_SAMPLES = 200  # of each set


def sets_of(fold: Fold) -> dict[str, Samples]:
    return {name: test.samples for name, test in fold.tests.items()} | {HOLDOUT: fold.holdout}


def _scores_in(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix("scores/"): values for name, values in arrays.items() if name.startswith("scores/")}


@dataclass
class Job:
    """A fitted cell, with what will go into its file."""

    cell: Cell
    fitted: Fitted
    info: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


class Stop(NamedTuple):
    """Why a row ended without a result: one of the two is given."""

    failure: str = ""
    skipped: str = ""


@dataclass(frozen=True)
class InlineExecutor:
    """The other executors send one of these to each of their workers."""

    plan: Plan
    backbones: Backbones
    store: RunStore
    logs: Logs
    stopped: dict[str, Stop] = field(default_factory=dict)  # by the row's name

    def run(self, cells: Sequence[Cell]) -> None:
        for group in self.in_turn(cells):
            self.finish(self.fit(group))

    def outcome(self) -> Plan:
        """Returns the plan, with the reason on each row that has stopped."""
        rows = []
        for row in self.plan.rows:
            why = self.stopped.get(row.name, Stop(row.failure, row.skipped))
            rows.append(dataclasses.replace(row, failure=why.failure, skipped=why.skipped))
        return dataclasses.replace(self.plan, rows=tuple(rows))

    def in_turn(self, cells: Sequence[Cell]) -> Iterator[Group]:
        """Announces and yields each group that shares a fit, less the cells of rows that have stopped by then."""
        done = 0
        evaluated = sum(not cell.final_fold for cell in cells)
        for group in sharing_fits(cells):
            going = [cell for cell in group if cell.row.name not in self.stopped and self.applies(cell)]
            if going:
                more = f" and {len(going) - 1} more on the same fit" if len(going) > 1 else ""
                count = "" if going[0].final_fold else f"[{done + 1}/{evaluated}] "
                progress.say(f"{count}{going[0].title}{more}")
                yield going
            done += len(group)

    def applies(self, cell: Cell) -> bool:
        """Returns False for a final cell whose row has turned out to need the other one."""
        if cell.if_reads_holdout is None:
            return True
        first = self.plan.cells_of(cell.row)[0]
        stored = self.store.read_cell(first.key)
        return stored is None or self.exposure(first, stored[1]).read_holdout == cell.if_reads_holdout

    def exposure(self, cell: Cell, info: Mapping[str, Any]) -> Exposure:
        """Returns what a finished cell has seen of its fold. `info` is from the cell's file."""
        fold = self.plan.fold_of(cell)
        return Exposure.of(cell.row, self.backbones.declared, self.plan.protocol, fold, info["used_holdout"])

    def members(self, cell: Cell) -> list[BackboneReplica]:
        return FitCache(self.plan, self.backbones).members(cell)

    def still_holds(self, cell: Cell) -> bool:
        """Returns whether the cell's stored fit gives the scores that it gave.

        Whatever goes wrong shows when it is run.
        """
        stored, sets = self.store.read_cell(cell.key), sets_of(self.plan.fold_of(cell))
        if stored is None:
            return False
        try:
            with progress.hidden():
                return replay.still_holds(cell, FitCache(self.plan, self.backbones), sets, _scores_in(stored[0]))
        except (Exception, SystemExit) as error:
            if is_full_disk(error):
                raise
            return False

    def stop(self, cell: Cell, why: Stop) -> None:
        """Ends the cell's row. A final cell is on no leaderboard, so its row goes on without it."""
        if not cell.final_fold:
            self.stopped[cell.row.name] = why

    @contextmanager
    def guard(self, *cells: Cell) -> Iterator[None]:
        """Whatever goes wrong inside ends these rows and no others. A full disk is no row's fault, and ends the run."""
        try:
            yield
        except Skip as reason:
            for cell in cells:
                self.stop(cell, Stop(skipped=str(reason) or "it does not apply"))
        except (Exception, SystemExit) as error:
            if is_full_disk(error):
                raise
            for cell in cells:
                self.stop(cell, Stop(failure=describe(error)))
                progress.say(f"  {cell.title} failed: {describe(error)} (see {self.logs.traceback(cell.title, error)})")

    def fit(self, cells: Group) -> list[Job]:
        """Returns a job for each cell that has not failed."""
        cells = [cell for cell in cells if self.applies(cell)]
        if not cells:
            return []
        fit_cache = FitCache(self.plan, self.backbones)
        first = cells[0]
        jobs = []
        with self.guard(*cells):
            if first.row.entry.tune:
                fitted, tuned = fit_cache.tune(first)
                jobs = [Job(cell, fitted, {"tuned": tuned}) for cell in cells]
            else:
                fitted = fit_cache.fit(first)
                for cell in cells:
                    with self.guard(cell):
                        jobs.append(Job(cell, fit_cache.variant(cell, fitted, cell.row.detector)))
            self.logs.curves(first.title, fitted.logs)
            for trained in self.backbones.trained.values():
                self.logs.curves(f"backbone-{trained['title']}", trained["logs"])
        return jobs

    def chunks(self, jobs: Sequence[Job], name: str) -> chunks.Chunks:
        samples = sets_of(self.plan.fold_of(jobs[0].cell))[name]
        return chunks.Chunks(self.store, [job.cell.key for job in jobs], [job.fitted for job in jobs], name, samples)

    def finish(self, jobs: Sequence[Job]) -> None:
        """Scores what no chunk holds yet, and writes the cells."""
        if not jobs:
            return
        fold = self.plan.fold_of(jobs[0].cell)
        for name in sets_of(fold):
            if jobs:
                jobs = self._score(jobs, name)
        for job in jobs:
            with self.guard(job.cell):
                self._write(job, fold)

    def _score(self, jobs: Sequence[Job], name: str) -> list[Job]:
        """Scores one set, and returns the jobs that did not fail on it."""
        with self.guard(*(job.cell for job in jobs)):
            for job, result in zip(jobs, self.chunks(jobs, name).score(), strict=True):
                with self.guard(job.cell):
                    job.arrays[f"scores/{name}"] = result.scores
                    if result.maps and name != HOLDOUT:
                        job.arrays[f"maps/{name}"] = np.concatenate(result.maps)
                    job.info["score_seconds"] = job.info.get("score_seconds", 0) + result.seconds
        return [job for job in jobs if f"scores/{name}" in job.arrays]

    def _write(self, job: Job, fold: Fold) -> None:
        cell, fitted = job.cell, job.fitted
        if cell.diagram:
            _add_diagram(job, fitted.detector, fold)
        if cell.leaves_one_out:
            _add_left_out(job, fold)
        members = FitCache(self.plan, self.backbones).members(cell, fitted.candidate)
        if len(members) == 1:
            job.arrays |= {
                f"{WRONG}/{name}": wrong for name, wrong in self.backbones.mistakes(members[0], fold).items()
            }
        job.info |= heatmaps.measure(fold, job.arrays) | {
            "fit_seconds": fitted.seconds,
            "used_holdout": fitted.used_holdout,
            "notes": [*fitted.notes, *job.info.get("notes", ()), *_about_ties(job, fold)],
            "backbones": [self.backbones.facts(member, fold) for member in members],
            "hardware": self.backbones.accelerator.hardware(),
        }
        if cell.final_fold:
            job.arrays.pop(f"maps/{ID_SET}", None)
        try:
            replay.record(cell, fitted)
        except state.Unstorable as error:
            job.info["unstorable"] = str(error)
        self.store.write_cell(cell.key, job.arrays, {**job.info, "made_from": cell.made_from})


def _about_ties(job: Job, fold: Fold) -> list[str]:
    scores = np.concatenate([job.arrays[f"scores/{name}"] for name in fold.tests])
    if len(scores) > 1 and np.ptp(scores) == 0:
        return [f"it gives all the test samples of a fold one score, {scores[0]:g}, which tells nothing."]
    return []


def _add_left_out(job: Job, fold: Fold) -> None:
    prototype = job.cell.row.detectors[job.fitted.candidate]
    try:
        job.arrays[LEFT_OUT] = leave_one_out.in_order(leave_one_out.left_out(prototype, job.fitted, fold))
    except Skip as reason:
        job.info["notes"] = [f"no part can be left out for its threshold: {reason}."]
    job.info["left_out"] = len(job.arrays.get(LEFT_OUT, ()))


def _add_diagram(job: Job, detector: Detector, fold: Fold) -> None:
    for name, test in fold.tests.items():
        view = View(job.fitted.batch_builder, job.fitted.batch_builder.tiles(test.samples), name)
        with torch.no_grad():
            parts = [detector.diagram(batch) for batch in view.sample(DIAGRAM_SAMPLES)]
        if not (drawn := [part for part in parts if part]):
            return
        points = [torch.stack([part.x.flatten().float(), part.y.flatten().float()], dim=1) for part in drawn]
        job.arrays[f"diagram/{name}"] = torch.cat(points).cpu().numpy()
        job.info["diagram"] = {"kind": drawn[0].kind, "x_label": drawn[0].x_label, "y_label": drawn[0].y_label}
