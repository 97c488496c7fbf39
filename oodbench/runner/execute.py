"""Runs cells. Those that share a fit are fitted once and scored together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.contract.detector import Detector
from oodbench.data.splits import Fold
from oodbench.engine.fitting import seeded
from oodbench.engine.scoring import score_all
from oodbench.engine.views import View
from oodbench.errors import Skip, describe
from oodbench.runner import fits
from oodbench.runner.fits import Fitted
from oodbench.runner.logs import Logs
from oodbench.runner.plan import Cell, Planner
from oodbench.stats.metrics import compute_metrics
from oodbench.store.run import RunStore

HOLDOUT = "holdout"
DIAGRAM_SAMPLES = 200  # of each set


@dataclass
class _Job:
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
        groups: dict[str, list[Cell]] = defaultdict(list)
        for cell in cells:
            fold = self.planner.folds[cell.fold]
            key = (
                cell.key if cell.row.entry.tune else self.planner.fit_key(cell.row, cell.row.detector, cell.seed, fold)
            )
            groups[key].append(cell)
        done = 0
        with progress.task("cells", len(cells)) as advance:
            for group in groups.values():
                more = f" and {len(group) - 1} more on the same fit" * (len(group) > 1)
                progress.say(f"[{done + 1}/{len(cells)}] {group[0].title}{more}")
                if open_cells := [cell for cell in group if not (cell.row.failure or cell.row.skipped)]:
                    with self._guard(*open_cells):
                        self._run_group(open_cells)
                advance(len(group))
                done += len(group)
        for trained in self.planner.backbones.trained.values():
            self.logs.curves(f"backbone-{trained['title']}", trained["logs"])

    @contextmanager
    def _guard(self, *cells: Cell) -> Iterator[None]:
        """Whatever goes wrong inside ends these rows and no others."""
        try:
            yield
        except Skip as reason:
            for cell in cells:
                cell.row.skipped = str(reason) or "it does not apply"
        except (Exception, SystemExit) as error:
            for cell in cells:
                cell.row.failure = describe(error)
                progress.say(f"  {cell.title} failed: {describe(error)} (see {self.logs.traceback(cell.title, error)})")

    def _run_group(self, cells: Sequence[Cell]) -> None:
        first = cells[0]
        fold, jobs = self.planner.folds[first.fold], []
        if first.row.entry.tune:
            fitted, tuned = self._tune(first, fold)
            jobs = [_Job(cell, fitted, {"tuned": tuned}) for cell in cells]
        else:
            fitted = fits.fit(self.planner, first.row, first.row.detector, first.seed, fold)
            for cell in cells:
                with self._guard(cell):
                    jobs.append(_Job(cell, fits.variant(self.planner, fitted, cell.row, cell.row.detector, fold)))
        self.logs.curves(first.title, fitted.logs)
        sets = {name: test.samples for name, test in fold.tests.items()} | {HOLDOUT: fold.holdout}
        for name, samples in sets.items():
            with seeded(first.seed):
                results = score_all([job.fitted.detector for job in jobs], fitted.supply, samples, name)
            for job, result in zip(jobs, results, strict=True):
                with self._guard(job.cell):
                    job.arrays[f"scores/{name}"] = result.scores
                    if result.maps and name != HOLDOUT:
                        job.arrays[f"maps/{name}"] = np.concatenate(result.maps)
                    job.info["score_seconds"] = job.info.get("score_seconds", 0) + result.seconds
            jobs = [job for job in jobs if f"scores/{name}" in job.arrays]
        for job in jobs:
            with self._guard(job.cell):
                self._finish(job, fold)

    def _tune(self, cell: Cell, fold: Fold) -> tuple[Fitted, dict[str, Any]]:
        """The candidate with the best AUROC between the holdout and the validation outliers; the first, in a tie."""
        best: tuple[float, Fitted, dict[str, Any]] | None = None
        fitted, seconds = None, 0.0
        for tuned, prototype in cell.row.candidates:
            if not fitted or fitted.key != self.planner.fit_key(cell.row, prototype, cell.seed, fold):
                fitted = fits.fit(self.planner, cell.row, prototype, cell.seed, fold)
                seconds += fitted.seconds
            candidate = fits.variant(self.planner, fitted, cell.row, prototype, fold)
            with seeded(cell.seed):
                inside, outside = (
                    score_all([candidate.detector], candidate.supply, samples, "tuning")[0]
                    for samples in (fold.holdout, fold.holdout_outliers)
                )
            is_ood = np.repeat([0, 1], [len(inside.scores), len(outside.scores)])
            auroc = compute_metrics(is_ood, np.concatenate([inside.scores, outside.scores]))["auroc"]
            seconds += candidate.seconds - fitted.seconds + inside.own_seconds + outside.own_seconds
            if best is None or auroc > best[0]:
                best = auroc, candidate, tuned
        assert best is not None
        return replace(best[1], seconds=seconds), best[2]

    def _finish(self, job: _Job, fold: Fold) -> None:
        cell, fitted = job.cell, job.fitted
        if cell.diagram:
            _add_diagram(job, fitted.detector, fold)
        members = self.planner.members(cell.row, fitted.detector, cell.seed)
        job.info |= {
            "fit_seconds": fitted.seconds,
            "notes": fitted.notes,
            "backbones": [self.planner.backbones.facts(member, fold) for member in members],
            "hardware": self.planner.backbones.scorer.hardware(),
        }
        self.store.write_cell(cell.key, job.arrays, job.info)


def _add_diagram(job: _Job, detector: Detector, fold: Fold) -> None:
    for name, test in fold.tests.items():
        with torch.no_grad():
            parts = [detector.diagram(b) for b in View(job.fitted.supply, test.samples, name).sample(DIAGRAM_SAMPLES)]
        if not (drawn := [part for part in parts if part]):
            return
        points = [torch.stack([part.x.flatten().float(), part.y.flatten().float()], dim=1) for part in drawn]
        job.arrays[f"diagram/{name}"] = torch.cat(points).cpu().numpy()
        job.info["diagram"] = {"kind": drawn[0].kind, "x_label": drawn[0].x_label, "y_label": drawn[0].y_label}
