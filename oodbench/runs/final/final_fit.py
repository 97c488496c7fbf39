"""The fit that goes into a bundle, with the held-out scores that set its threshold and measure its mistakes."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodbench.data.assembly import LoadedData
from oodbench.data.folds.calibration_scores import CalibrationScores, heat_levels
from oodbench.data.folds.fold import Fold
from oodbench.data.parts.table_samples import Parts
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError, suggest
from oodbench.runs.cells import leave_one_out
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.experiment.loading import Experiment
from oodbench.runs.experiment.rows import Row
from oodbench.runs.final import final_fold
from oodbench.runs.final.final_fold import Demand, FinalFold
from oodbench.runs.final.reopening import ReopenedRow
from oodbench.runs.final.stored_scores import ScoresAndHeat, StoredScores
from oodbench.runs.final.threshold_samples import Exposure, with_reserve
from oodbench.runs.planning.cell_keys import cell_keys
from oodbench.runs.planning.plan import Plan, final_cell, make_plan
from oodbench.stats.thresholds.rules import PartScores


@dataclass(frozen=True)
class FinalFit:
    """A row's final fit, and the samples that are new to it."""

    plan: Plan  # of its one cell
    fitted: Fitted
    samples: FinalFold
    locator_folder: Path | None
    cell_keys: Sequence[str]  # under which the run may have stored this fit's scores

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

    def score_good(self, stored: StoredScores) -> tuple[CalibrationScores, list[np.ndarray]]:
        """Returns the scores of the good samples that set the threshold, and their heat maps' medians and peaks."""
        good = self.samples.good
        scores, heat = stored.of(good) or self._scores_and_heat(good)
        held_out = PartScores(scores, good.groups, columns=good.columns)
        if self.leaves_one_out:
            train = self.fold.train
            left_out, left_out_heat = stored.left_out or self._leave_one_out()
            if len(left_out):
                held_out = held_out.followed_by(PartScores(left_out, train.groups, columns=train.columns))
            heat = np.concatenate([heat, left_out_heat])
        calibration = CalibrationScores(held_out.scores, held_out.groups, [good], columns=held_out.columns)
        return calibration, [heat] if len(heat) else []

    def score_bad(self, stored: StoredScores) -> CalibrationScores:
        """Returns the scores of the held-out bad samples."""
        bad = self.samples.bad
        scores, _ = stored.of(bad) or self._scores_and_heat(bad)
        return CalibrationScores.of(bad, scores)

    def score_tests(self, stored: Mapping[str, np.ndarray]) -> tuple[CalibrationScores, CalibrationScores]:
        """Returns the scores of a fixed split's good and bad test samples. They never set the threshold.

        Only the sets that are not among the `stored` scores are scored now.
        """
        tests = self.fold.tests
        by_set = []
        for name, test in tests.items():
            scores = stored[name] if name in stored else self.fitted.score(test.samples, name).scores
            by_set.append(PartScores(scores, test.samples.groups, columns=test.samples.columns))
        tested = functools.reduce(PartScores.followed_by, by_set)

        def side(masks: list[np.ndarray]) -> CalibrationScores:
            chosen = tested[np.concatenate(masks)]
            sets = [test.samples[mask] for test, mask in zip(tests.values(), masks, strict=True)]
            return CalibrationScores(chosen.scores, chosen.groups, sets, columns=chosen.columns)

        table = self.plan.protocol.data.table
        are_real = not (table and table.made_up_defects)
        good = side([~test.is_ood for test in tests.values()])
        return good, side([test.is_ood & are_real for test in tests.values()])

    def _scores_and_heat(self, samples: Samples) -> ScoresAndHeat:
        scored = self.fitted.score(samples, "held out")
        return ScoresAndHeat(scored.scores, heat_levels(scored.maps))

    def _leave_one_out(self) -> ScoresAndHeat:
        prototype = self.row.detectors[self.fitted.candidate]
        results = leave_one_out.left_out(prototype, self.fitted, self.fold, self.plan.protocol.data.leave_out_fits)
        return ScoresAndHeat(leave_one_out.in_order(results), leave_one_out.heat_of(results))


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
        fitted = FitCache(final_plan, experiment.backbones).ready(cell)
        with_diagram = cell_keys(row, seed, samples.fold, True, cell.leave_out_fits, experiment.backbones)
        return FinalFit(final_plan, fitted, samples, locator, [cell.key, with_diagram.cell])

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
