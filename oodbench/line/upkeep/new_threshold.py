"""The threshold of an updated bundle: which images may set it, and what the bundle then records.

The images of --good never set it. People choose them because they were flagged, so they say nothing about ordinary
parts.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from oodbench.data.decoding import in_memory
from oodbench.data.folds.calibration_scores import CalibrationScores, median_and_peak
from oodbench.data.folds.fold import parts_by_variant
from oodbench.data.samples import Samples, variants_of
from oodbench.errors import InputError
from oodbench.line.bundle import held_out
from oodbench.line.bundle.record import BundleRecord, ThresholdRecord, VariantRecord
from oodbench.line.judging.bundle import Bundle
from oodbench.line.upkeep.flagging import are_flagged
from oodbench.line.upkeep.new_images import NewImages, no_samples
from oodbench.set_names import VARIANT
from oodbench.stats.thresholds.rules import ThresholdRule
from oodbench.stats.thresholds.variants import FEWEST_PARTS, apply_to_each, thresholds_together
from oodbench.wording import join

if TYPE_CHECKING:  # `serve` imports this module, and with an ONNX file does without torch
    from oodbench.engine.fitted import Fitted

# The images of --calibrate-on; the held-out images in the bundle; or none, since the old threshold still holds.
ThresholdSource = Literal["given", "kept", "unchanged"]


def check_rule_applies(old: Bundle, has_calibration: bool) -> None:
    """Raises an error unless the rule that set the threshold can be applied again."""
    rule = old.record.threshold.rule
    was_set = f"{old.record.name}'s threshold was set with --{rule}"
    if rule == "recall" and has_calibration:
        raise InputError(f"--calibrate-on: {was_set}, which good images do not move. Run and export again.")
    if rule != "false_alarm" and "bad" not in held_out.kept_images(old.folder):
        raise InputError(f"{was_set}, on bad images that the bundle does not hold. {_export_again(old).capitalize()}.")


def _export_again(old: Bundle) -> str:
    """Returns the advice for a bundle that lacks the held-out images which an update needs."""
    if old.record.threshold.leave_one_out:  # no part is held out, so there is none to keep
        return "add the images to the data, and run and export again"
    return "export again with --images, from a run with data.holdout"


def choose_source(old: Bundle, new: NewImages) -> ThresholdSource:
    """Returns the first source of a threshold that applies, or raises an error that says how to get one."""
    rule = _rule_of(old.record.threshold)
    if len(new.calibration):
        _check_calibration(old, new.calibration)
        return "given"
    if not _lacking(old.record, kept_samples(old, "good")):
        return "kept"
    if rule.name == "false_alarm" and not len(new.bad) and old.fitted.detector.extension_only_lowers_scores():
        return "unchanged"
    again = _export_again(old)
    remedy = again.capitalize()
    if rule.per == "image":
        parts = "good parts of each variant" if old.variants else "good parts"
        remedy = f"Add --calibrate-on with at least {rule.least_good} {parts}, taken as they come, or {again}"
    raise InputError(
        f"An update can raise {old.record.name}'s scores, so it needs a new threshold, which images that it learns "
        f"from cannot set. {remedy}."
    )


def renew_threshold(old: Bundle, fitted: Fitted, new: NewImages, source: ThresholdSource) -> BundleRecord:
    """Returns a copy of the old record with the threshold for `fitted`, and stores its scores in the old folder."""
    record = old.record.model_copy()
    if record.by:  # those rates were the old fit's
        record.by = {}
    if old.decoder.variants:
        old.decoder.variants.recogniser.with_frames(new.good).with_frames(new.calibration).write(old.folder)
    if source == "unchanged":
        _put_thresholds(record, {name: _without_misses(own).to_dict() for name, own in record.thresholds.items()})
        held_out.add_seen(old.folder, new.hashes)
        return record

    good_samples = new.calibration if source == "given" else kept_samples(old, "good")
    bad_samples = kept_samples(old, "bad")
    scored_good = fitted.score(good_samples, "held out")
    scored_bad = fitted.score(bad_samples, "held out")
    good = CalibrationScores.of(good_samples, scored_good.scores)
    bad = CalibrationScores.of(bad_samples, scored_bad.scores)
    _put_thresholds(record, apply_to_each(_rule_of(record.threshold), good, bad))
    if record.heat:
        record.heat = held_out.heat_range([median_and_peak(maps) for maps in scored_good.maps])

    seen = None if old.seen is None else np.concatenate([old.seen, new.hashes])
    defects = {name: held_out.read_defect_scores(old.folder, name) for name in record.thresholds}
    held_out.write_scores(old.folder, good, bad, seen, defects)
    if record.kept_images:
        record.kept_images = held_out.keep_images(old.folder, good, bad, old.variants)
    return record


def _put_thresholds(record: BundleRecord, thresholds: Mapping[str, Mapping[str, Any]]) -> None:
    """Gives the record these thresholds by variant. The variants lose the rates of the run's test set."""
    record.threshold = ThresholdRecord.model_validate(thresholds_together(thresholds))
    if not record.variants:
        return
    variants = {}
    for name, variant in record.variants.items():
        threshold = thresholds.get(name)
        parts = threshold["false_alarm"]["parts"] if threshold else variant.parts
        changes = {"threshold": threshold, "tested": None, "parts": parts}
        variants[name] = VariantRecord.model_validate(variant.to_dict() | changes)
    record.variants = variants


def _lacking(record: BundleRecord, good: Samples) -> list[str]:
    """Returns the variants of which these samples have too few parts to set the threshold again, each with its need."""
    counts = parts_by_variant(good)
    lacking = []
    for name, threshold in record.thresholds.items():
        least = max(_rule_of(threshold).least_good, FEWEST_PARTS if name else 0)
        if counts.get(name, 0) < least:
            lacking.append(f"{name} ({counts.get(name, 0)} of {least})")
    return lacking


def _rule_of(threshold: ThresholdRecord) -> ThresholdRule:
    review = threshold.review.target if threshold.review else None
    return ThresholdRule(threshold.rule, threshold.target, threshold.per, review, threshold.robust)


def kept_samples(old: Bundle, label: str) -> Samples:
    """Returns the bundle's good or bad held-out images. It has none unless it was exported with --images."""
    kept = held_out.kept_images(old.folder).get(label)
    if kept is None:
        return no_samples(old)
    names = [f"held-out {label} image {number}" for number in range(len(kept.groups))]
    samples = in_memory(kept.pixels, names, kind=old.record.input.sample_kind)
    columns = {} if kept.variants is None else {VARIANT: np.array(sorted(old.variants))[kept.variants]}
    return dataclasses.replace(samples, groups=kept.groups, columns=columns)


def _check_calibration(old: Bundle, samples: Samples) -> None:
    """Raises an error unless the images of --calibrate-on can stand for ordinary good parts."""
    if old.record.threshold.per == "part":
        raise InputError(
            "--calibrate-on: the threshold was set with --per part, and new images need not show each part as often. "
            f"{_export_again(old).capitalize()}."
        )
    lacking = _lacking(old.record, samples)
    if old.variants and lacking:
        raise InputError(
            f"--calibrate-on sets the thresholds of all variants anew, and has too few good parts of {join(lacking)}."
        )
    is_flagged = are_flagged(old.fitted, old.record, samples, "held out")
    for variant, threshold in old.record.thresholds.items():
        own = is_flagged[variants_of(samples) == variant]
        halfway_from_expected_to_all = (threshold.false_alarm.value + 1) / 2
        if own.sum() > halfway_from_expected_to_all * len(own):
            images = f"images of the variant {variant}" if variant else "images"
            raise InputError(
                f"--calibrate-on: the bundle flags {own.sum():,} of these {len(own):,} {images}. A threshold from "
                "them would let bad parts pass. Give good parts as they come. False alarms belong under --good; and if "
                "the light or the camera has changed, run and export again."
            )


def _without_misses(old: ThresholdRecord) -> ThresholdRecord:
    """Returns the threshold without the rates of bad parts, which no longer hold once scores may have fallen."""
    threshold = old.model_copy(deep=True)
    threshold.miss = None
    threshold.per_part.miss = None
    if threshold.review:
        threshold.review.bad = None
        threshold.review.passed = None
    return threshold
