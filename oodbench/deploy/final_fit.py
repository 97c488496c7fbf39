"""The fit that goes into a bundle, with the held-out scores that set its threshold and measure its mistakes."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.data.assembly import Prepared
from oodbench.data.crossvalidation import final_division, real_fold, whole_division
from oodbench.data.samples import Samples
from oodbench.data.splits import ROLES, Fold, TestSet
from oodbench.deploy.calibration import Held as Held
from oodbench.deploy.calibration import median_and_peak
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError, suggest
from oodbench.runner import leave_one_out
from oodbench.runner.entries import Row
from oodbench.runner.experiment import Experiment
from oodbench.runner.fitter import Fitter
from oodbench.runner.plan import Plan, make_plan
from oodbench.stats.estimates import ID_SET

CALIBRATION_SHARES = (0.2, 0.3, 0.4, 0.5)  # the first that holds enough good rows is used
FEW = 100  # good samples. With more, too small a calibration part is an error: leaving one out would take long


@dataclass
class FinalFit:
    plan: Plan  # of its one row and fold
    fitted: Fitted
    locator: Path | None
    anew: bool  # on all but a calibration part; otherwise it is the fit that was evaluated
    heat: list[np.ndarray] = field(default_factory=list)  # for each good image, its map's median and peak
    leaves_one_out: bool = False  # the good samples are too few for a calibration part

    @property
    def fold(self) -> Fold:
        return self.plan.fold_of(self.plan.cells[0]) if self.plan.cells else self.plan.folds[0]

    @property
    def examples(self) -> Samples:
        """In-distribution samples: those of the training, if there are any."""
        return self.fold.train if len(self.fold.train) else self.fold.holdout

    @property
    def learnt_from(self) -> list[Samples]:
        """All samples that the fit could see."""
        return [getattr(self.fold, role) for role in ROLES]

    def held(self, *sets: Samples, good: bool = False) -> Held:
        scored = [self.fitted.score(samples, "held out") for samples in sets]
        groups = [samples.groups for samples in sets]
        if good and self.leaves_one_out:
            prototype = self.plan.rows[0].detectors[self.fitted.candidate]
            for positions, left_out in leave_one_out.left_out(prototype, self.fitted, self.fold):
                scored.append(left_out)
                groups.append(self.fold.train.groups[positions])
        if good:
            self.heat += [median_and_peak(maps) for part in scored for maps in part.maps]
        return Held(np.concatenate([part.scores for part in scored]), np.concatenate(groups), sets)

    def calibration(self, row: Row) -> tuple[Held, Held]:
        """Returns the scores of good and of bad samples that the fit was not trained on."""
        fold, test = self.fold, self.fold.tests[ID_SET]
        if not self.anew:
            return self.held(fold.holdout, good=True), self.held(fold.holdout_outliers)
        bad = [test.samples[self._is_really_bad(test)]]
        if not ("outliers" in self.plan.rows[0].access or row.entry.tune or self.locator):  # it has seen no bad part
            seen = np.concatenate([fold.train.groups, fold.holdout.groups])
            bad += [side[~np.isin(side.groups, seen)] for side in (fold.outliers, fold.holdout_outliers)]
        return self.held(test.samples[~test.is_ood], good=True), self.held(*bad)

    def tested(self, stored: Mapping[str, np.ndarray] | None = None) -> tuple[Held, Held]:
        """Returns the scores of an evaluated fit's good and bad test samples. They never set the threshold.

        Sets that are not among the `stored` scores are scored now.
        """
        tests, stored = self.fold.tests, stored or {}
        scores = np.concatenate([stored[n] if n in stored else self.held(t.samples).scores for n, t in tests.items()])
        groups = np.concatenate([test.samples.groups for test in tests.values()])
        is_good = np.concatenate([~test.is_ood for test in tests.values()])
        is_bad = np.concatenate([self._is_really_bad(test) for test in tests.values()])
        return Held(scores[is_good], groups[is_good]), Held(scores[is_bad], groups[is_bad])

    def _is_really_bad(self, test: TestSet) -> np.ndarray:
        table = self.plan.protocol.data.table
        return np.zeros_like(test.is_ood) if table and table.made_up_defects else test.is_ood


def final_fit(
    experiment: Experiment,
    prepared: Prepared,
    row: Row,
    cell: Mapping[str, Any],
    fold_name: str | None,
    shares: tuple[float, ...],
    least: int,
    per: str = "image",
) -> FinalFit:
    """`cell` is run.json's account of the row for one seed; `least` is how many good images or parts are needed."""
    data, parts, locating, locator = experiment.protocol.data, prepared.parts, experiment.locating, None
    anew = bool(data.table and not data.table.split)
    if anew and fold_name is not None:
        raise InputError("--fold is not for a cross-validation, which is fitted again on all its data.")
    if not anew and shares != CALIBRATION_SHARES:
        raise InputError(
            "--calibration is for a cross-validation. After a fixed split, data.holdout sets the threshold."
        )
    if parts and anew:
        needs_holdout = cell.get("used_holdout", True) or locating is not None
        try:
            division, leaves = final_division(parts.whole, data, shares, least, needs_holdout, per), False
        except InputError:
            if shares != CALIBRATION_SHARES or np.sum(parts.whole.labels == 0) > FEW:
                raise
            leaves = True
        if leaves or (data.leave_one_out and shares == CALIBRATION_SHARES):
            division, leaves = whole_division(parts.whole, data, needs_holdout), True
        fold = real_fold(parts.as_labelled(), division)
    else:
        index = _chosen([fold.name for fold in prepared.folds], fold_name)
        fold = prepared.folds[index]
        held = len(np.unique(fold.holdout.groups)) if per == "part" else len(fold.holdout)
        leaves = data.leave_one_out or (held < least and 0 < (row.shots or len(fold.train)) <= FEW)
        if parts:
            division = prepared.divisions[index]
    if parts and locating:
        fold, locator = locating.fold(parts, division)[0], locating.fit(parts, division)
    plan = make_plan(
        experiment.protocol, [fold], [dataclasses.replace(row, seeds=[cell["seed"]])], experiment.backbones
    )
    if not plan.cells:
        cause = row.failure or "too little is left beside the calibration part"
        raise InputError(f"{row.name} cannot be fitted: {cause}")
    return FinalFit(plan, Fitter(plan, experiment.backbones).ready(plan.cells[0]), locator, anew, leaves_one_out=leaves)


def _chosen(names: list[str], name: str | None) -> int:
    if name is None and len(names) > 1:
        raise InputError(f"the run fitted one detector for each of {', '.join(names)}. Choose one with --fold.")
    if name is not None and name not in names:
        raise InputError(f"--fold {name}: the run has no such fold. {suggest(name, names)}")
    return names.index(name) if name else 0
