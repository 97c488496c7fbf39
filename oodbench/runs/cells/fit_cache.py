"""Fits a cell's detector, or takes the fit from the cache."""

import copy
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.cache import entries, keys
from oodbench.contract.detector import Detector
from oodbench.contract.members import most_replicas, with_backbones
from oodbench.data.folds.splits import Problem
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.batches.needs import needs_outputs
from oodbench.engine.context import foreseen_layers
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.engine.state import Unstorable
from oodbench.files.atomic import locked
from oodbench.runs.experiment.backbones import BackboneReplica, Backbones
from oodbench.runs.planning.plan import Cell, Plan
from oodbench.stats.metrics.separation import compute_metrics

SHARED_FROM = 128 * 128  # pixels


def stored_key(fit_key: str, extractors: Sequence[FeatureExtractor]) -> str:
    """Returns the key of the fit's file, which also depends on how its backbones answer the fixed inputs."""
    return keys.fit_on(fit_key, [extractor.cache.folder.name for extractor in extractors if extractor.cache])


@dataclass(frozen=True)
class FitCache:
    plan: Plan
    backbones: Backbones

    def ready(self, cell: Cell) -> Fitted:
        """Returns the cell's detector as it scores: fitted, calibrated and, if the protocol says so, tuned."""
        if cell.row.entry.tune:
            return self.tune(cell)[0]
        return self.variant(cell, self.fit(cell), cell.row.detector)

    def members(self, cell: Cell, candidate: int = 0) -> list[BackboneReplica]:
        return self.backbones.members(list(cell.row.backbones), most_replicas(cell.row.detectors[candidate]), cell.seed)

    def backbones_are_trained(self, cell: Cell) -> bool:
        return all(self.backbones.is_trained(member, self.plan.fold_of(cell)) for member in self.members(cell))

    def set_up(self, cell: Cell, candidate: int) -> Fitted:
        backbones, fold = self.backbones, self.plan.fold_of(cell)
        extractors = [backbones.extractor(member, fold) for member in self.members(cell, candidate)]
        for member, extractor in zip(self.members(cell, candidate), extractors, strict=True):
            self._share_passes(member.name, extractor, fold.problem(backbones.shape))
        key = stored_key(cell.fit_keys[candidate], extractors)
        detector = copy.deepcopy(cell.row.detectors[candidate])
        return Fitted.set_up(detector, extractors, fold.problem(backbones.shape), cell.seed, backbones.accelerator, key)

    def stored(self, cell: Cell, candidate: int = 0) -> Fitted | None:
        """Returns the fit if it can be had without fitting, whichever run made it."""
        blank = self.set_up(cell, candidate)
        return blank.load(entries.entry("fits", blank.key)) if blank.has_fit else blank

    def fit(self, cell: Cell, candidate: int = 0) -> Fitted:
        blank = self.set_up(cell, candidate)
        is_users = any(map(self.backbones.is_users, cell.row.detectors))
        if not blank.has_fit:
            return dataclasses.replace(blank, stamp=self.backbones.run_id) if is_users else blank
        file, task = entries.entry("fits", blank.key), self._task(cell, blank.key)
        with locked(file):
            stored = blank.load(file, self.backbones.trusts if is_users else None)
            if stored:
                return stored
            fitted = blank.fit(task)
            if is_users:
                fitted = dataclasses.replace(fitted, stamp=self.backbones.run_id)
            try:
                if not (is_users and self.backbones.reopened):
                    fitted.save(file)
            except Unstorable as error:
                progress.say(f"  the fit of {cell.row.name} is not cached: {error}")
                fitted = dataclasses.replace(fitted, cached=False)
            shutil.rmtree(task.checkpoints, ignore_errors=True)
        return fitted

    def variant(self, cell: Cell, fitted: Fitted, prototype: Detector) -> Fitted:
        key = keys.variant([fitted.key], [self.backbones.identities.of(prototype)])
        return fitted.variant(prototype, self._task(cell, key))

    def tune(self, cell: Cell) -> tuple[Fitted, dict[str, Any]]:
        """Returns the candidate with the best AUROC on the holdout (the first, in a tie), and its settings."""
        fold, fitted, seconds, best_auroc = self.plan.fold_of(cell), None, 0.0, -1.0
        holdout = fold.readable_holdout
        is_ood = np.repeat([0, 1], [len(holdout), len(fold.holdout_outliers)])
        for index, candidate in enumerate(cell.row.candidates):
            if not fitted or cell.fit_keys[index] != cell.fit_keys[index - 1]:
                fitted = self.fit(cell, index)
                seconds += fitted.seconds
            variant = self.variant(cell, fitted, candidate.detector)
            inside, outside = variant.score(holdout, "tuning"), variant.score(fold.holdout_outliers, "tuning")
            auroc = compute_metrics(is_ood, np.concatenate([inside.scores, outside.scores]))["auroc"]
            seconds += variant.seconds - fitted.seconds + inside.own_seconds + outside.own_seconds
            if auroc > best_auroc:
                best_auroc, best, settings = auroc, dataclasses.replace(variant, candidate=index), candidate.settings
        return dataclasses.replace(best, seconds=seconds, used_holdout=True, cached=False), settings

    def _task(self, cell: Cell, key: str) -> FitTask:
        return FitTask(self.plan.fold_of(cell), entries.checkpoints(key), cell.row.entry.title)

    def _share_passes(self, name: str, extractor: FeatureExtractor, problem: Problem) -> None:
        """Tells a backbone what all its rows read, so that each image passes through it once.

        That pays for large images, and on a CPU for the folds of a table, which come back to the same images.
        """
        repeats = self.plan.protocol.data.table and self.backbones.accelerator.device.type == "cpu"
        if not repeats and extractor.pixels < SHARED_FROM:
            return
        layers: list[str] = []
        reads_outputs = False
        for detector, backbones in self._readers():
            if "maps" in detector.needs and backbones[0] == name:
                layers += foreseen_layers(detector, extractor, problem)
            reads_outputs |= name in backbones and needs_outputs(detector.needs)
        if layers:
            extractor.share_passes(layers, reads_outputs)

    def _readers(self) -> Iterator[tuple[Detector, Sequence[str]]]:
        """Yields every detector and member of the plan, with the names of its backbones."""
        for row in self.plan.rows:
            if row.status == "ok":
                for detector in row.detectors:
                    yield from with_backbones(detector, row.backbones)
