"""Checks that what is exported is what the run measured, since the bundle's card quotes the run."""

import numpy as np

from oodbench.cache.identity import is_built_in
from oodbench.data.assembly import LoadedData
from oodbench.data.folds.fold import Fold
from oodbench.engine.fitted import Fitted
from oodbench.engine.reproduce import reproduces
from oodbench.errors import InputError
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.final.final_fit import FinalFit, evaluated_fold
from oodbench.runs.final.final_fold import cross_validates
from oodbench.runs.final.reopening import ReopenedRow
from oodbench.runs.planning.plan import make_plan
from oodbench.runs.publishing.tables import MISSED


def check_against_run(reopened: ReopenedRow, data: LoadedData, final: FinalFit) -> None:
    """Raises an error unless the detector gives some of the run's scores again.

    If the bundle holds a new fit, one of the run's fits is repeated in its place. That is spared for a built-in row
    whose code, parameters and files are all unchanged.
    """
    row = final.row
    all_built_in = is_all_built_in(reopened, final)
    has_same_key = row.identity == reopened.recorded.identity
    if has_same_key and all_built_in and final.refitted:
        return
    if reopened.scores is None:
        if has_same_key:
            return
        raise InputError(
            f"The code or files of {row.name} have changed since the run, which has no scores.parquet to check it "
            "against. Run the protocol again, then export."
        )

    fitted, fold = _comparable_fit(reopened, data, final, all_built_in)
    sets = {name: test.samples for name, test in fold.tests.items()}
    if not reproduces(fitted, sets, scores_of_run(reopened, data, fold)):
        raise InputError(_refusal(reopened))


def is_all_built_in(reopened: ReopenedRow, final: FinalFit) -> bool:
    """Returns whether the row runs no code of a user's, so that its key says all that its scores depend on."""
    backbones = [reopened.experiment.backbones.declared[name] for name in final.row.backbones]
    return all(map(is_built_in, [*final.row.detectors, *backbones]))


def scores_of_run(reopened: ReopenedRow, data: LoadedData, fold: Fold) -> dict[str, np.ndarray]:
    """Returns by set the test scores that the run has stored for one of its folds. Empty if it has kept none."""
    if reopened.scores is None:
        return {}
    own = reopened.scores[reopened.scores["fold"] == _index_of(fold, data)]
    if MISSED in own:  # samples that the locator missed are in no test set
        own = own[~own[MISSED]]
    return {name: own["score"][own["set"] == name].to_numpy() for name in fold.tests}


def _index_of(fold: Fold, data: LoadedData) -> int:
    return [one.name for one in data.folds].index(fold.name)


def _comparable_fit(
    reopened: ReopenedRow, data: LoadedData, final: FinalFit, all_built_in: bool
) -> tuple[Fitted, Fold]:
    """Returns a fit whose scores the run has stored, with its fold: the final fit, or else one made for the check."""
    # Leave-one-out fits are made now. If users' code has changed what it reads, they are not like the run's stored fit.
    mixes_fits = final.leaves_one_out and final.fitted.loaded and not all_built_in
    if not final.refitted and not mixes_fits:
        return final.fitted, final.fold

    experiment = reopened.experiment
    index = 0 if cross_validates(experiment.protocol) else _index_of(final.fold, data)
    fold = evaluated_fold(experiment, data, index)
    backbones = experiment.backbones
    if mixes_fits or not final.fitted.loaded:  # a stored fit of users' code says nothing about what it does now
        backbones = backbones.without_stored_fits()
    plan = make_plan(experiment.protocol, [fold], [final.row], backbones)
    return FitCache(plan, backbones).ready(plan.cells[0]), fold


def _refusal(reopened: ReopenedRow) -> str:
    """Returns the message for scores that have changed, with the likely causes."""
    experiment = reopened.experiment
    backbones = [experiment.backbones.declared[name] for name in reopened.row.backbones]
    suspects = [f"the weights file {backbone.weights}" for backbone in backbones if backbone.weights]
    suspects += ["its code", "something that it reads"]
    message = (
        f"{reopened.row.name} no longer gives the scores that it gave in the run, so the run's figures would not be "
        f"the bundle's. Since then {', '.join(suspects)} or a library has changed. Run the protocol again, then export."
    )
    hardware = reopened.recorded.cells[0].hardware
    if hardware and hardware.partition(",")[0] != experiment.accelerator.hardware().partition(",")[0]:
        message += (
            f" If nothing has changed, its training does not repeat here as it went on {hardware}: export with the "
            "run's cache (OODBENCH_CACHE)."
        )
    return message
