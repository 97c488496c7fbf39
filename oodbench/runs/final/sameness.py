"""Checks that what is exported is what the run measured, since the bundle's card quotes the run."""

import dataclasses

import numpy as np
import pandas as pd

from oodbench.cache.identity import is_built_in
from oodbench.data.assembly import LoadedData
from oodbench.data.folds.splits import Fold
from oodbench.errors import InputError
from oodbench.run_directory.records import RowRecord
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells import replay
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.experiment.entries import Row
from oodbench.runs.experiment.loading import Experiment
from oodbench.runs.final.final_fit import FinalFit
from oodbench.runs.final.final_fold import cross_validates
from oodbench.runs.planning.plan import make_plan


def check_against_run(
    experiment: Experiment, prepared: LoadedData, final: FinalFit, recorded: RowRecord, store: RunStore
) -> None:
    """Raises an error unless the detector gives some of the run's scores again.

    After a cross-validation the bundle holds a new fit. The run's first fold is then repeated in its place, unless the
    row is built in, and its code, parameters and files are all unchanged.
    """
    row, fitted, fold, seed = final.plan.rows[0], final.fitted, final.fold, final.fitted.batch_builder.seed
    scores = store.read_table("scores")
    backbones = experiment.backbones
    components = [*row.detectors, *(backbones.declared[name] for name in row.backbones)]
    is_ours = all(map(is_built_in, components))
    key_suffices = final.anew and is_ours
    if row.identity == recorded.identity and (key_suffices or scores is None):
        return
    if scores is None:
        raise InputError(
            f"The code or files of {row.name} have changed since the run, which has no scores.parquet to check it "
            "against. Run the protocol again, then export."
        )
    # Leave-one-out fits are made now. If users' code has changed what it reads, they are not like the run's stored fit.
    mixes_fits = final.leaves_one_out and fitted.loaded and not is_ours
    if final.anew or mixes_fits:
        index = 0 if cross_validates(experiment.protocol) else [one.name for one in prepared.folds].index(fold.name)
        fold = prepared.folds[index]
        if experiment.locating and prepared.parts:
            fold = experiment.locating.fold(prepared.parts, prepared.divisions[index])[0]
        if mixes_fits or not fitted.loaded:  # the run's own fit of users' code says nothing about what it does now
            backbones = dataclasses.replace(backbones, owner="")
        plan = make_plan(experiment.protocol, [fold], [dataclasses.replace(row, seeds=[seed])], backbones)
        fitted = FitCache(plan, backbones).ready(plan.cells[0])
    sets = {name: test.samples for name, test in fold.tests.items()}
    if not replay.reproduces(fitted, sets, _of_fold(scores, prepared, fold, row, seed)):
        raise InputError(_changed(experiment, row, recorded))


def scores_of_run(prepared: LoadedData, final: FinalFit, store: RunStore) -> dict[str, np.ndarray]:
    """Returns by set the test scores that the run has stored for an evaluated fit, so that no image is scored again."""
    if (scores := store.read_table("scores")) is None:
        return {}
    return _of_fold(scores, prepared, final.fold, final.plan.rows[0], final.fitted.batch_builder.seed)


def _of_fold(scores: pd.DataFrame, prepared: LoadedData, fold: Fold, row: Row, seed: int) -> dict[str, np.ndarray]:
    index = [one.name for one in prepared.folds].index(fold.name)
    own = scores[(scores["detector"] == row.name) & (scores["seed"] == seed) & (scores["fold"] == index)]
    if "missed" in own:  # rows that the locator missed are in no test set
        own = own[~own["missed"]]
    return {name: own["score"][own["set"] == name].to_numpy() for name in fold.tests}


def _changed(experiment: Experiment, row: Row, recorded: RowRecord) -> str:
    """Returns the refusal, with the likely causes."""
    hardware = recorded.cells[0].hardware
    elsewhere = ""
    if hardware and hardware.partition(",")[0] != experiment.accelerator.hardware().partition(",")[0]:
        elsewhere = (
            f" If nothing has changed, its training does not repeat here as it went on {hardware}: export with the "
            "run's cache (OODBENCH_CACHE)."
        )
    files = [str(weights) for name in row.backbones if (weights := experiment.backbones.declared[name].weights)]
    suspects = ", ".join([*(f"the weights file {file}" for file in files), "its code, something that it reads"])
    return (
        f"{row.name} no longer gives the scores that it gave in the run, so the run's figures would not be the "
        f"bundle's. Since then {suspects} or a library has changed. Run the protocol again, then export.{elsewhere}"
    )
