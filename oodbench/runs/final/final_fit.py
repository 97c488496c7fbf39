"""The fit that goes into a bundle, with the held-out scores that set its threshold and measure its mistakes."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodbench.data.assembly import LoadedData
from oodbench.data.folds.calibration_scores import CalibrationScores, median_and_peak
from oodbench.data.folds.fold import Fold
from oodbench.data.parts.table_samples import Parts
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError, suggest
from oodbench.runs.cells import leave_one_out
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.experiment.loading import Experiment
from oodbench.runs.experiment.rows import Row
from oodbench.runs.final import final_fold
from oodbench.runs.final.final_fold import Demand, FinalFold
from oodbench.runs.final.reopening import ReopenedRow
from oodbench.runs.final.threshold_samples import Exposure, with_reserve
from oodbench.runs.planning.plan import Plan, final_cell, make_plan
from oodbench.stats.thresholds.rules import PartScores


@dataclass(frozen=True)
class FinalFit:
    """A row's final fit, and the samples that are new to it."""

    plan: Plan  # of its one cell
    fitted: Fitted
    samples: FinalFold
    locator_folder: Path | None

    @property
    def row(self) -> Row:
        return self.plan.rows[0]

    @property
    def seed(self) -> int:
        return self.plan.cells[0].seed

    @property
    def fold(self) -> Fold:
        return self.plan.fold_of(self.plan.cells[0])

    @property
    def refitted(self) -> bool:
        """Whether it was fitted for the bundle. Otherwise it is a fit that the run has evaluated."""
        return self.samples.refitted

    @property
    def leaves_one_out(self) -> bool:
        return self.samples.leaves_one_out

    def score_good(self) -> tuple[CalibrationScores, list[np.ndarray]]:
        """Returns the scores of the good samples that set the threshold, and their heat maps' medians and peaks."""
        good = self.samples.good
        results = [self.fitted.score(good, "held out")]
        held_out = PartScores(results[0].scores, good.groups, columns=good.columns)
        if self.leaves_one_out:
            prototype = self.row.detectors[self.fitted.candidate]
            most_fits = self.plan.protocol.data.leave_out_fits
            for positions, left_out in leave_one_out.left_out(prototype, self.fitted, self.fold, most_fits):
                results.append(left_out)
                parts = self.fold.train[positions]
                held_out = held_out.followed_by(PartScores(left_out.scores, parts.groups, columns=parts.columns))
        heat = [median_and_peak(maps) for result in results for maps in result.maps]
        return CalibrationScores(held_out.scores, held_out.groups, [good], columns=held_out.columns), heat

    def score_bad(self) -> CalibrationScores:
        """Returns the scores of the held-out bad samples."""
        bad = self.samples.bad
        return CalibrationScores.of(bad, self.fitted.score(bad, "held out").scores)

    def score_tests(self, stored: Mapping[str, np.ndarray]) -> tuple[PartScores, PartScores]:
        """Returns the scores of a fixed split's good and bad test samples. They never set the threshold.

        Only the sets that are not among the `stored` scores are scored now.
        """
        tests = self.fold.tests
        by_set = []
        for name, test in tests.items():
            scores = stored[name] if name in stored else self.fitted.score(test.samples, name).scores
            by_set.append(PartScores(scores, test.samples.groups, columns=test.samples.columns))
        tested = functools.reduce(PartScores.followed_by, by_set)
        is_ood = np.concatenate([test.is_ood for test in tests.values()])
        table = self.plan.protocol.data.table
        is_real_defect = np.zeros_like(is_ood) if table and table.made_up_defects else is_ood
        return tested[~is_ood], tested[is_real_defect]


def final_fit(reopened: ReopenedRow, data: LoadedData, demand: Demand, fold_name: str | None) -> FinalFit:
    """Fits the detector that goes into the bundle.

    After a cross-validation that is a new fit, on all but a calibration share. After a fixed split it is the run's own
    fit, wherever that can have a threshold.
    """
    experiment = reopened.experiment
    plan = make_plan(experiment.protocol, data.folds, [reopened.row], experiment.backbones)
    row = plan.rows[0]
    if not plan.cells:
        raise InputError(f"{row.name} cannot be fitted: {row.failure or row.skipped}")

    def fit_with(exposure: Exposure) -> FinalFit:
        try:
            if data.parts and final_fold.cross_validates(experiment.protocol):
                samples, locator = _after_cross_validation(experiment, data.parts, row, exposure, demand, fold_name)
            else:
                samples, locator = _after_fixed_split(experiment, data, row, exposure, demand, fold_name)
            seed = reopened.cell.seed
            cell = final_cell(row, seed, samples.fold, samples.leaves_one_out, plan.protocol, experiment.backbones)
        except InputError as error:
            raise InputError(f"{row.name} cannot be exported: {error}") from error
        final_plan = dataclasses.replace(plan, cells=(cell,))
        return FinalFit(final_plan, FitCache(final_plan, experiment.backbones).ready(cell), samples, locator)

    used_holdout = reopened.cell.used_holdout
    exposure = Exposure.of(row, experiment.backbones.declared, plan.protocol, plan.folds[0], used_holdout)
    final = fit_with(exposure)
    if final.fitted.used_holdout and not exposure.read_holdout:  # though it did not in the run
        final = fit_with(dataclasses.replace(exposure, read_holdout=True))
    return final


def _after_cross_validation(
    experiment: Experiment, parts: Parts, row: Row, exposure: Exposure, demand: Demand, fold_name: str | None
) -> tuple[FinalFold, Path | None]:
    """Returns the samples of the final fit, and the folder of any locator that was fitted on them."""
    if fold_name is not None:
        raise InputError("--fold is not for a cross-validation, which is fitted again on all its data.")
    locating = experiment.locating
    samples = final_fold.from_cross_validation(parts, row, exposure, demand, locating)
    locator_folder = locating.fit(parts, samples.division) if locating and samples.division else None
    return samples, locator_folder


def _after_fixed_split(
    experiment: Experiment, data: LoadedData, row: Row, exposure: Exposure, demand: Demand, fold_name: str | None
) -> tuple[FinalFold, Path | None]:
    """Returns the samples of the final fit, and the folder of the fold's locator, if it has one."""
    if demand.share:
        raise InputError(
            "--calibration is for a cross-validation. After a fixed split, data.holdout sets the threshold."
        )
    index = _index_of_fold([fold.name for fold in data.folds], fold_name)
    fold = with_reserve(evaluated_fold(experiment, data, index), experiment.protocol)
    locator_folder = None
    if data.parts and experiment.locating:
        locator_folder = experiment.locating.fit(data.parts, data.divisions[index])
    return final_fold.from_fixed_split(fold, row, exposure, demand), locator_folder


def evaluated_fold(experiment: Experiment, data: LoadedData, index: int) -> Fold:
    """Returns a fold as the run had it: with the boxes that the locator finds, if there is one."""
    if not (data.parts and experiment.locating):
        return data.folds[index]
    fold, _ = experiment.locating.fold(data.parts, data.divisions[index])
    return fold


def _index_of_fold(names: list[str], name: str | None) -> int:
    if name is None and len(names) > 1:
        raise InputError(f"the run fitted one detector for each of {', '.join(names)}. Choose one with --fold.")
    if name is not None and name not in names:
        raise InputError(f"--fold {name}: the run has no such fold. {suggest(name, names)}")
    return names.index(name) if name else 0
