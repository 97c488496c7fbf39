"""Runs cells. Those that share a fit are a group: they are fitted once and scored together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.contract.detector import Detector
from oodbench.data.samples import Samples
from oodbench.data.splits import Fold
from oodbench.engine.views import View
from oodbench.errors import Skip, describe, is_full_disk
from oodbench.runner import chunks, fits, heatmaps
from oodbench.runner.fits import Fitted
from oodbench.runner.logs import Logs
from oodbench.runner.plan import Cell, Planner
from oodbench.store.run import RunStore

HOLDOUT = "holdout"
DIAGRAM_SAMPLES = 200  # of each set

Group = list[Cell]


def groups_of(planner: Planner, cells: Sequence[Cell]) -> list[Group]:
    groups: dict[str, Group] = defaultdict(list)
    for cell in cells:
        row, fold = cell.row, planner.folds[cell.fold]
        groups[cell.key if row.entry.tune else planner.fit_key(row, row.detector, cell.seed, fold)].append(cell)
    return list(groups.values())


def open_cells(group: Group) -> Group:
    return [cell for cell in group if not (cell.row.failure or cell.row.skipped)]


def announced(groups: Sequence[Group]) -> Iterator[Group]:
    """Each group in turn, less the cells of rows that have ended by then."""
    done, total = 0, sum(map(len, groups))
    for group in groups:
        if cells := open_cells(group):
            more = f" and {len(cells) - 1} more on the same fit" * (len(cells) > 1)
            progress.say(f"[{done + 1}/{total}] {cells[0].title}{more}")
            yield cells
        done += len(group)


def sets_of(fold: Fold) -> dict[str, Samples]:
    return {name: test.samples for name, test in fold.tests.items()} | {HOLDOUT: fold.holdout}


@dataclass
class Job:
    cell: Cell
    fitted: Fitted
    info: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Executor:
    planner: Planner
    store: RunStore
    logs: Logs

    def run(self, cells: Sequence[Cell]) -> None:
        for group in announced(groups_of(self.planner, cells)):
            self.finish(self.fit(group))

    @contextmanager
    def guard(self, *cells: Cell) -> Iterator[None]:
        """Whatever goes wrong inside ends these rows and no others. A full disk is no row's fault, and ends the run."""
        try:
            yield
        except Skip as reason:
            for cell in cells:
                cell.row.skipped = str(reason) or "it does not apply"
        except (Exception, SystemExit) as error:
            if is_full_disk(error):
                raise
            for cell in cells:
                cell.row.failure = describe(error)
                progress.say(f"  {cell.title} failed: {describe(error)} (see {self.logs.traceback(cell.title, error)})")

    def fit(self, cells: Group) -> list[Job]:
        """A job for each cell that has not failed."""
        first, jobs = cells[0], []
        fold = self.planner.folds[first.fold]
        with self.guard(*cells):
            if first.row.entry.tune:
                fitted, tuned = fits.tune(self.planner, first.row, first.seed, fold)
                jobs = [Job(cell, fitted, {"tuned": tuned}) for cell in cells]
            else:
                fitted = fits.fit(self.planner, first.row, first.row.detector, first.seed, fold)
                for cell in cells:
                    with self.guard(cell):
                        jobs.append(Job(cell, fits.variant(self.planner, fitted, cell.row, cell.row.detector, fold)))
            self.logs.curves(first.title, fitted.logs)
            for trained in self.planner.backbones.trained.values():
                self.logs.curves(f"backbone-{trained['title']}", trained["logs"])
        return jobs

    def chunks(self, jobs: Sequence[Job], name: str) -> chunks.Chunks:
        samples = sets_of(self.planner.folds[jobs[0].cell.fold])[name]
        return chunks.Chunks(self.store, [job.cell.key for job in jobs], [job.fitted for job in jobs], name, samples)

    def finish(self, jobs: Sequence[Job]) -> None:
        """Scores what no chunk holds yet, and writes the cells."""
        for name in sets_of(self.planner.folds[jobs[0].cell.fold]) if jobs else ():
            with self.guard(*(job.cell for job in jobs)):
                for job, result in zip(jobs, self.chunks(jobs, name).score() if jobs else (), strict=True):
                    with self.guard(job.cell):
                        job.arrays[f"scores/{name}"] = result.scores
                        if result.maps and name != HOLDOUT:
                            job.arrays[f"maps/{name}"] = np.concatenate(result.maps)
                        job.info["score_seconds"] = job.info.get("score_seconds", 0) + result.seconds
            jobs = [job for job in jobs if f"scores/{name}" in job.arrays]
        for job in jobs:
            with self.guard(job.cell):
                self._write(job, self.planner.folds[job.cell.fold])

    def _write(self, job: Job, fold: Fold) -> None:
        cell, fitted = job.cell, job.fitted
        if cell.diagram:
            _add_diagram(job, fitted.detector, fold)
        members = self.planner.members(cell.row, fitted.detector, cell.seed)
        job.info |= heatmaps.measure(fold, job.arrays) | {
            "fit_seconds": fitted.seconds,
            "used_holdout": fitted.used_holdout,
            "notes": fitted.notes,
            "backbones": [self.planner.backbones.facts(member, fold) for member in members],
            "hardware": self.planner.backbones.scorer.hardware(),
        }
        self.store.write_cell(cell.key, job.arrays, job.info)


def _add_diagram(job: Job, detector: Detector, fold: Fold) -> None:
    for name, test in fold.tests.items():
        with torch.no_grad():
            parts = [detector.diagram(b) for b in View(job.fitted.supply, test.samples, name).sample(DIAGRAM_SAMPLES)]
        if not (drawn := [part for part in parts if part]):
            return
        points = [torch.stack([part.x.flatten().float(), part.y.flatten().float()], dim=1) for part in drawn]
        job.arrays[f"diagram/{name}"] = torch.cat(points).cpu().numpy()
        job.info["diagram"] = {"kind": drawn[0].kind, "x_label": drawn[0].x_label, "y_label": drawn[0].y_label}
