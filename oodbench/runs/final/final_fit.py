"""The fit that goes into a bundle, with the held-out scores that set its threshold and measure its mistakes."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oodbench.data.assembly import LoadedData
from oodbench.data.folds.calibration_scores import CalibrationScores, median_and_peak
from oodbench.data.folds.splits import ROLES, Fold
from oodbench.data.parts.samples import Parts
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError, suggest
from oodbench.run_directory.records import CellRecord
from oodbench.runs.cells import leave_one_out
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.experiment.entries import Row
from oodbench.runs.experiment.loading import Experiment
from oodbench.runs.final import final_fold
from oodbench.runs.final.final_fold import Demand, FinalFold
from oodbench.runs.final.threshold_samples import Exposure, with_reserve
from oodbench.runs.planning.plan import Plan, final_cell, make_plan
from oodbench.stats.thresholds.rules import PartScores


@dataclass
class FinalFit:
    plan: Plan  # of its one row
    fitted: Fitted
    samples: FinalFold
    locator: Path | None
    heat: list[np.ndarray] = field(default_factory=list)  # for each good image, its map's median and peak

    @property
    def anew(self) -> bool:
        """Whether it was fitted for the bundle. Otherwise it is a fit that the run has evaluated."""
        return self.samples.refitted

    @property
    def leaves_one_out(self) -> bool:
        return self.samples.leaves_one_out

    @property
    def fold(self) -> Fold:
        return self.plan.fold_of(self.plan.cells[0])

    @property
    def examples(self) -> Samples:
        """In-distribution samples: those of the training, if there are any."""
        return self.fold.train if len(self.fold.train) else self.fold.holdout

    @property
    def learnt_from(self) -> list[Samples]:
        """All samples that the fit could see."""
        return [getattr(self.fold, role) for role in ROLES]

    def calibration(self) -> tuple[CalibrationScores, CalibrationScores]:
        """Returns the scores of the good and of the bad samples that are new to the fit."""
        good, bad = self.samples.good, self.samples.bad
        scored = [self.fitted.score(good, "held out")]
        groups = [good.groups]
        if self.leaves_one_out:
            prototype = self.plan.rows[0].detectors[self.fitted.candidate]
            for positions, left_out in leave_one_out.left_out(prototype, self.fitted, self.fold):
                scored.append(left_out)
                groups.append(self.fold.train.groups[positions])
        self.heat = [median_and_peak(maps) for part in scored for maps in part.maps]
        good_scores = CalibrationScores(
            np.concatenate([part.scores for part in scored]), np.concatenate(groups), [good]
        )
        return good_scores, CalibrationScores(self.fitted.score(bad, "held out").scores, bad.groups, [bad])

    def as_on_the_line(self, good: PartScores, bad: PartScores) -> tuple[PartScores, PartScores]:
        """Adds the tested rows in which the locator finds nothing. A line rejects them, good or bad."""
        missed = self.fold.missed
        if missed is None:
            return good, bad
        groups = missed.samples.groups
        return good.with_rejected(groups[~missed.is_ood]), bad.with_rejected(groups[missed.is_ood])

    def tested(self, stored: Mapping[str, np.ndarray]) -> tuple[PartScores, PartScores]:
        """Returns the scores of a fixed split's good and bad test samples. They never set the threshold.

        Sets that are not among the `stored` scores are scored now.
        """
        tests = self.fold.tests
        fresh = {name: self.fitted.score(tests[name].samples, name).scores for name in tests if name not in stored}
        by_set = {**stored, **fresh}
        scores = np.concatenate([by_set[name] for name in tests])
        groups = np.concatenate([test.samples.groups for test in tests.values()])
        is_ood = np.concatenate([test.is_ood for test in tests.values()])
        table = self.plan.protocol.data.table
        is_real_defect = is_ood & (not (table and table.made_up_defects))
        return PartScores(scores[~is_ood], groups[~is_ood]), PartScores(scores[is_real_defect], groups[is_real_defect])


def final_fit(
    experiment: Experiment, prepared: LoadedData, row: Row, cell: CellRecord, fold_name: str | None, demand: Demand
) -> FinalFit:
    """Fits the detector that goes into the bundle. `cell` is run.json's account of the row for the chosen seed.

    After a cross-validation that is a new fit, on all but a calibration part. After a fixed split it is the run's own,
    wherever that can have a threshold.
    """
    protocol, backbones = experiment.protocol, experiment.backbones
    plan = make_plan(protocol, prepared.folds, [dataclasses.replace(row, seeds=[cell.seed])], backbones)
    row = plan.rows[0]
    if not plan.cells:
        raise InputError(f"{row.name} cannot be fitted: {row.failure or row.skipped}")
    used_holdout = cell.get("used_holdout", True)  # a run that did not record it gets the cautious answer
    exposure = Exposure.of(row, backbones.declared, protocol, plan.folds[0], used_holdout)
    try:
        if prepared.parts and final_fold.cross_validates(protocol):
            samples, locator = _after_cross_validation(experiment, prepared.parts, row, exposure, demand, fold_name)
        else:
            samples, locator = _after_fixed_split(experiment, prepared, row, exposure, demand, fold_name)
        chosen = final_cell(row, cell.seed, samples.fold, samples.leaves_one_out, protocol, backbones)
    except InputError as error:
        raise InputError(f"{row.name} cannot be exported: {error}") from error
    plan = dataclasses.replace(plan, cells=(chosen,))
    fitted = FitCache(plan, backbones).ready(chosen)
    if fitted.used_holdout and not exposure.read_holdout:  # though it did not in the run
        cell = cell.model_copy(update={"used_holdout": True})
        return final_fit(experiment, prepared, row, cell, fold_name, demand)
    return FinalFit(plan, fitted, samples, locator)


def _after_cross_validation(
    experiment: Experiment, parts: Parts, row: Row, exposure: Exposure, demand: Demand, fold_name: str | None
) -> tuple[FinalFold, Path | None]:
    if fold_name is not None:
        raise InputError("--fold is not for a cross-validation, which is fitted again on all its data.")
    division, leaves_one_out = final_fold.divide_table(parts, row, exposure, demand)
    locating = experiment.locating
    if not locating:
        return final_fold.from_table(parts, division, leaves_one_out), None
    located, _ = locating.fold(parts, division)
    return final_fold.from_table(parts, division, leaves_one_out, located), locating.fit(parts, division)


def _after_fixed_split(
    experiment: Experiment, prepared: LoadedData, row: Row, exposure: Exposure, demand: Demand, fold_name: str | None
) -> tuple[FinalFold, Path | None]:
    if demand.share:
        raise InputError(
            "--calibration is for a cross-validation. After a fixed split, data.holdout sets the threshold."
        )
    index = _chosen([fold.name for fold in prepared.folds], fold_name)
    fold, locator = prepared.folds[index], None
    if prepared.parts and experiment.locating:
        fold, _ = experiment.locating.fold(prepared.parts, prepared.divisions[index])
        locator = experiment.locating.fit(prepared.parts, prepared.divisions[index])
    fold = with_reserve(fold, experiment.protocol)
    return final_fold.from_fixed_split(fold, row, exposure, demand), locator


def _chosen(names: list[str], name: str | None) -> int:
    if name is None and len(names) > 1:
        raise InputError(f"the run fitted one detector for each of {', '.join(names)}. Choose one with --fold.")
    if name is not None and name not in names:
        raise InputError(f"--fold {name}: the run has no such fold. {suggest(name, names)}")
    return names.index(name) if name else 0
