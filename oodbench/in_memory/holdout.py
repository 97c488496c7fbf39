"""The scores that set the threshold of `oodbench.fit`. Which samples may do so is decided as in a run."""

from collections.abc import Iterable

import numpy as np

from oodbench.data.folds.calibration_scores import median_and_peak
from oodbench.data.folds.fold import Fold
from oodbench.data.folds.overlap import check_identical
from oodbench.data.samples import Samples
from oodbench.engine.inference import Scored
from oodbench.errors import InputError, describe
from oodbench.in_memory.user_data import LABEL, NO_PART, NO_SAMPLES, Reader, UserBatch
from oodbench.in_memory.user_fit import Calibration, UserFit
from oodbench.line.bundle.held_out import heat_range
from oodbench.line.export.classifier import is_right_column
from oodbench.protocol.schema import Data, Protocol, Source
from oodbench.runs.final.threshold_samples import Exposure
from oodbench.stats.thresholds.rules import PartScores

_REMEDY = "Pass `holdout` to `fit` or `threshold`, with in-distribution samples that nothing was trained or tuned on."
NO_HOLDOUT = Calibration(obstacle=f"there is no holdout. {_REMEDY}")
REPEATED_HOLDOUT = Calibration(obstacle=f"the holdout repeats samples that the detector has learnt from. {_REMEDY}")


def protocol_like(has_own_holdout: bool) -> Protocol:
    """Returns the protocol that says of its data what the arguments of `fit` do. It has no test sets."""
    validation = Source(path="holdout") if has_own_holdout else None
    data = Data.model_construct(train=Source(path="data"), validation=validation)
    return Protocol.model_construct(version=1, name="fit", data=data)


def calibration_of_fold(fit: UserFit, fold: Fold, exposure: Exposure, reader: Reader) -> Calibration:
    """Scores those of the fold's holdout that are new to the fit."""
    if not len(fold.holdout):
        return NO_HOLDOUT
    is_new = exposure.is_new(fold)
    obstacle = _obstacle(fold, exposure, is_new)
    if obstacle:
        return Calibration(obstacle=obstacle)
    samples = fold.holdout[is_new]
    scored = fit.fitted.score(samples, "holdout")
    if scored.error:
        return Calibration(obstacle=f"the holdout cannot be scored ({describe(scored.error)}).")
    predictions = _predictions(scored) if reader.numbers_logits(len(fit.classes)) else []
    return _calibration(samples, scored.scores, predictions, _heat(scored), len(fit.classes))


def calibration_of_batches(batches: Iterable[tuple[UserBatch, Scored]], fit: UserFit, reader: Reader) -> Calibration:
    """Takes the scores of a holdout that the fit was not given."""
    read: list[UserBatch] = []
    scores = []
    predictions = []
    heat = []
    for batch, scored in batches:
        scores.append(scored.scores)
        predictions += _predictions(scored)
        heat += _heat(scored)
        read.append(batch.without_arrays())
    if not any(read):
        raise InputError("the holdout data is empty.")

    nothing = NO_SAMPLES.as_samples("train")
    fold = Fold("", _with_hashes(fit.learnt_from), UserBatch.joined(read).as_samples("holdout"), nothing, nothing, {})
    exposure = Exposure(protocol_like(has_own_holdout=True), False, trained_network=False, loaded_backbone="")
    is_new = exposure.is_new(fold)
    obstacle = _obstacle(fold, exposure, is_new)
    if obstacle:
        return Calibration(obstacle=obstacle)
    are_comparable = predictions and reader.numbers_logits(len(fit.classes))
    new_predictions = [np.concatenate(predictions)[is_new]] if are_comparable else []
    return _calibration(fold.holdout[is_new], np.concatenate(scores)[is_new], new_predictions, heat, len(fit.classes))


def _with_hashes(hashes: np.ndarray) -> Samples:
    """Returns samples of which only the hashes are known."""
    zeros = np.zeros(len(hashes), np.int64)
    return UserBatch("floats", zeros, hashes, zeros, zeros + NO_PART).as_samples("train")


def _obstacle(fold: Fold, exposure: Exposure, is_new: np.ndarray) -> str:
    """Returns why the holdout sets no threshold, in the words of `fit`'s arguments. Empty if it may."""
    try:
        check_identical({"train": fold.train, "validation": fold.holdout})
    except InputError:
        return REPEATED_HOLDOUT.obstacle
    if is_new.any():
        return ""
    if exposure.loaded_backbone and not exposure.protocol.data.validation:
        return (
            f"the holdout is cut from `data`, on which the model may have been trained. {_REMEDY} If the model never "
            "saw `data`, say so with `pretrained=True` in a ModuleBackbone."
        )
    return f"the detector has read the whole holdout, which is too small to keep a part from it. {_REMEDY}"


def _predictions(scored: Scored) -> list[np.ndarray]:
    return [logits.argmax(1) for logits in scored.logits]


def _heat(scored: Scored) -> list[np.ndarray]:
    return [median_and_peak(maps) for maps in scored.maps]


def _calibration(
    samples: Samples, scores: np.ndarray, predictions: list[np.ndarray], heat: list[np.ndarray], class_count: int
) -> Calibration:
    columns = is_right_column(np.concatenate(predictions), samples.columns[LABEL], class_count) if predictions else {}
    return Calibration(PartScores(scores, samples.groups, columns=columns), heat_range(heat), samples.hashes)
