"""Divides the data for the final fit, which is the one that `export` writes, and for its threshold."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oodbench.data.folds.crossvalidation import FoldIndices, real_fold
from oodbench.data.folds.splits import Fold, hold_out, is_held_out
from oodbench.data.parts.samples import Parts
from oodbench.data.samples import Samples
from oodbench.errors import InputError
from oodbench.protocol.schema import Protocol
from oodbench.runs.experiment.entries import Row
from oodbench.runs.final.threshold_samples import Exposure, count_parts
from oodbench.set_names import ID_SET
from oodbench.stats.thresholds.conformal import least_samples

CALIBRATION_SHARES = (0.2, 0.3, 0.4, 0.5)  # the first that holds enough good parts is used
FEW_PARTS = 100  # with more, leaving one out would take long, and too small a calibration part is an error


@dataclass(frozen=True)
class Demand:
    """What a threshold asks of the data."""

    good_parts: int
    bad_parts: bool = False  # whether it is set on bad parts too
    share: float | None = None  # of the parts, if the user has chosen the size of the calibration part


@dataclass(frozen=True)
class FinalFold:
    """What the final fit learns from, and the samples that are new to it."""

    fold: Fold
    good: Samples
    bad: Samples
    refitted: bool  # otherwise it is a fit that the run has evaluated
    leaves_one_out: bool = False  # the training parts set the threshold together with `good`


def cross_validates(protocol: Protocol) -> bool:
    """Returns whether every part is tested in some fold, so that no evaluated fit is the one to keep."""
    return protocol.data.table is not None and not protocol.data.table.split


def divide_table(parts: Parts, row: Row, exposure: Exposure, demand: Demand) -> tuple[FoldIndices, bool]:
    """Divides a cross-validation's rows for one more fit. Returns the division, and whether it leaves one out.

    The calibration part takes the place of the tested rows, so that nothing is trained, stopped or tuned on it.
    """
    if not exposure.may_cut_from_training:
        raise InputError(exposure.about_loaded_backbone())
    data = exposure.protocol.data
    samples = parts.whole
    is_good = samples.labels == 0
    may_leave_out = exposure.may_leave_one_out and demand.share is None
    if may_leave_out and data.leave_one_out:
        calibrates = None
    else:
        calibrates = _calibration_part(samples, is_good, exposure, demand)
        if calibrates is None and not (may_leave_out and count_parts(samples[is_good]) <= FEW_PARTS):
            raise _too_few(samples[is_good], demand)
    leaves_one_out = calibrates is None
    if calibrates is None:
        calibrates = np.zeros(len(samples), bool)
    if not _learns_from_bad_parts(row, exposure):
        calibrates |= ~np.isin(samples.groups, samples.groups[is_good])  # all bad parts then measure its misses
    rest = np.flatnonzero(~calibrates)
    is_held = is_held_out(samples[rest], data.holdout if exposure.read_holdout else 0, data.seed)
    return FoldIndices("final", rest[~is_held], rest[is_held], np.flatnonzero(calibrates)), leaves_one_out


def from_table(parts: Parts, division: FoldIndices, leaves_one_out: bool, located: Fold | None = None) -> FinalFold:
    """Returns the final fold of `divide_table`'s result. `located` is its fold with a locator's boxes, if any."""
    fold = located or real_fold(parts.as_labelled(), division)
    calibration = dataclasses.replace(fold.tests[ID_SET], masks=None)
    fold = dataclasses.replace(fold, tests={ID_SET: calibration})
    is_real_defect = calibration.is_ood & (not parts.spec.made_up_defects)
    good = calibration.samples[~calibration.is_ood]
    return FinalFold(fold, good, calibration.samples[is_real_defect], refitted=True, leaves_one_out=leaves_one_out)


def from_fixed_split(fold: Fold, row: Row, exposure: Exposure, demand: Demand) -> FinalFold:
    """Keeps the evaluated fit wherever that can have a threshold. Otherwise, cuts a calibration part from training."""
    good = fold.holdout[exposure.is_new(fold)]
    bad = fold.holdout_outliers[:0] if exposure.read_holdout else fold.holdout_outliers
    must_refit = demand.bad_parts and exposure.read_holdout  # the fit has read the held-out bad parts
    if not must_refit:
        if exposure.leaves_one_out(fold, row.shots):
            return FinalFold(fold, good, bad, refitted=False, leaves_one_out=True)
        if count_parts(good) >= demand.good_parts:
            return FinalFold(fold, good, bad, refitted=False)
        if exposure.may_leave_one_out and 0 < (row.shots or count_parts(fold.train)) <= FEW_PARTS:
            return FinalFold(fold, good, bad, refitted=False, leaves_one_out=True)
    return _with_less_training(fold, exposure, demand)


def _with_less_training(fold: Fold, exposure: Exposure, demand: Demand) -> FinalFold:
    seed = exposure.protocol.data.seed + 1
    train = fold.train
    good = fold.holdout[exposure.is_new(fold)]
    if count_parts(good) < demand.good_parts:
        if not exposure.may_cut_from_training or _has_locator(exposure) or not len(train):
            raise InputError(exposure.why_no_threshold(fold) or _too_few(good, demand))
        calibrates = _calibration_part(train, np.ones(len(train), bool), exposure, demand)
        if calibrates is None:
            raise _too_few(train, demand)
        good = train[calibrates]
        train = train[~calibrates]
    outliers, bad = hold_out(fold.outliers, CALIBRATION_SHARES[0] if demand.bad_parts else 0, seed)
    # A part with good and bad rows must not be trained on with one and set the threshold with the other.
    outliers = outliers[~np.isin(outliers.groups, good.groups)]
    bad = bad[~np.isin(bad.groups, train.groups)]
    return FinalFold(dataclasses.replace(fold, train=train, outliers=outliers), good, bad, refitted=True)


def _calibration_part(samples: Samples, is_good: np.ndarray, exposure: Exposure, demand: Demand) -> np.ndarray | None:
    """Returns which samples calibrate, or None if no share of them holds enough good parts.

    The part that the protocol's own rate needs is preferred, so that every rate which it supports gets the same fit.
    """
    usual = least_samples(exposure.protocol.false_alarm)
    for least in (max(usual, demand.good_parts), demand.good_parts):
        for calibrates in _shares_of(samples, exposure, demand):
            if count_parts(samples[calibrates & is_good]) >= least:
                return calibrates
    return None


def _shares_of(samples: Samples, exposure: Exposure, demand: Demand) -> Iterator[np.ndarray]:
    for share in [demand.share] if demand.share else CALIBRATION_SHARES:
        yield is_held_out(samples, share, exposure.protocol.data.seed + 1)


def _learns_from_bad_parts(row: Row, exposure: Exposure) -> bool:
    return _has_locator(exposure) or bool({"outliers", "tuning"} & set(row.access))


def _has_locator(exposure: Exposure) -> bool:
    table = exposure.protocol.data.table
    return table is not None and table.boxes == "detected"


def _too_few(good: Samples, demand: Demand) -> InputError:
    share = demand.share or CALIBRATION_SHARES[-1]
    return InputError(
        f"a calibration part of {share:.0%} of {count_parts(good)} good parts is too small: {demand.good_parts} is the "
        "least that can support this threshold, and all images of a part count once. Add good parts, or raise "
        "--false-alarm."
    )
