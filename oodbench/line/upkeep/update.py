"""`oodbench.update`: a new bundle that has also learnt from new images, without the original data."""

import copy
import dataclasses
import uuid
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.cache import entries
from oodbench.contract.members import all_access
from oodbench.data.decoding import in_memory
from oodbench.data.folds.calibration_scores import CalibrationScores, median_and_peak
from oodbench.data.folds.splits import Fold
from oodbench.data.samples import Samples
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.errors import InputError, Skip, describe
from oodbench.files.outputs import check_output
from oodbench.line.bundle import archive, calibration, card
from oodbench.line.bundle.patterns import record_patterns
from oodbench.line.bundle.record import BundleRecord, ThresholdRecord
from oodbench.line.bundle.saving import DETECTOR_FILE
from oodbench.line.judging.bundle import Bundle, load
from oodbench.line.onnx import file as onnx_file
from oodbench.line.upkeep.calibration_parts import grouped_by_part
from oodbench.line.upkeep.new_images import decoded, new_samples, parts_of
from oodbench.registry import Registry
from oodbench.runs.final.threshold_samples import count_parts
from oodbench.stats.thresholds.rules import Rule

COMPARED = 30  # images on which an ONNX file is compared with the new bundle

Paths = Sequence[str | Path]


def update(
    bundle: str | Path,
    out: str | Path,
    *,
    good: Paths = (),
    bad: Paths = (),
    calibrate_on: Paths = (),
    onnx: str | Path | None = None,
    plugins: Paths = (),
    device: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Write a bundle that has also learnt from new images, and return its manifest. See `oodbench update`."""
    out, onnx = Path(out).expanduser(), Path(onnx).expanduser() if onnx else None
    _check_arguments(Path(bundle).expanduser(), out, onnx, bool(good or bad or calibrate_on))
    with progress.shown(not quiet), load(bundle, plugins=plugins, device=device) as old:
        _check_method(old, bool(good), bool(bad))
        _check_rule(old, bool(calibrate_on))
        given = {"good": good, "bad": bad, "held": calibrate_on}
        parts = {role: parts_of(old, paths, role) for role, paths in given.items()}
        new = new_samples(old, parts)
        given_for_calibration = [calibrate_on] if isinstance(calibrate_on, str | Path) else calibrate_on
        new["held"] = grouped_by_part(old, given_for_calibration, new["held"])
        kept = _kept_samples(old)
        source = _threshold_source(old, new, kept["good"])
        fitted = _extended(old, new["good"], new["bad"])
        hashes = np.concatenate([samples.hashes for samples in new.values()])
        if source == "unchanged":
            changes = _keep_threshold(old, hashes)
        else:
            held_out = new["held"] if source == "given" else kept["good"]
            changes = _set_threshold(old, fitted, held_out, kept["bad"], hashes)
        step = {"good": len(new["good"]), "bad": len(new["bad"]), "threshold_from": source}
        changes |= {
            "oodbench": version("oodbench"),
            **record_patterns(fitted, old.decoder.inputs.sample_kind),
            "tested": None,
        }
        changes["updates"] = [*old.manifest.get("updates", ()), step]
        record = BundleRecord.model_validate(old.manifest | changes)
        _report_unlearnt(fitted, record.threshold.value, new["good"], new["bad"])
        fitted.save(old.folder / DETECTOR_FILE)
        if onnx:
            examples = [part for some in parts.values() for part in some][:COMPARED]
            good_scores, _ = calibration.read_scores(old.folder)
            file = onnx_file.OnnxFile(record, Registry(plugins), old.folder)
            expected = fitted.score(decoded(old, examples)).scores
            compared = file.compare(file.scores(examples, len(examples)), expected, good_scores)
            file.write(record.model_copy(update={"onnx": compared, "kept_images": 0}), good_scores, onnx)
        archive.pack(old.folder, record.to_dict(), card.render(record), out)
    return record.to_dict()


def _check_arguments(bundle: Path, out: Path, onnx: Path | None, has_images: bool) -> None:
    if not has_images:
        raise InputError("Give new images with --good, --bad or --calibrate-on.")
    if out.suffix.lower() == ".onnx":
        raise InputError(
            f"--out is the new bundle, which the next update needs. For an ONNX file too, add --onnx {out}."
        )
    check_output(out, inputs=[bundle])
    archive.check_target(out)
    if onnx:
        if onnx.suffix.lower() != ".onnx":
            raise InputError(f"--onnx takes a name that ends in .onnx, not {onnx}.")
        onnx_file.check_target(onnx)


def _check_method(old: Bundle, has_good: bool, has_bad: bool) -> None:
    name, fitted = old.record.name, old.fitted
    if (has_good or has_bad) and not fitted.can_extend:
        raise InputError(
            f"{name} cannot be updated: its method cannot learn from new images without the original data. Add them to "
            "the data, and run and export again. --calibrate-on alone sets a new --false-alarm threshold."
        )
    if has_bad and "outliers" not in all_access(fitted.detector):
        raise InputError(f"--bad: {name} learns from good images alone. `oodbench evaluate` measures it on bad ones.")


def _check_rule(old: Bundle, has_calibration: bool) -> None:
    """Raises an error unless the rule that set the threshold can be applied again."""
    rule = old.record.threshold.rule
    was_set = f"{old.record.name}'s threshold was set with --{rule}"
    if rule == "recall" and has_calibration:
        raise InputError(f"--calibrate-on: {was_set}, which good images do not move. Run and export again.")
    if rule != "false_alarm" and "bad" not in calibration.kept_images(old.folder):
        raise InputError(f"{was_set}, on bad images that the bundle does not hold. Export again with --images.")


def _kept_samples(old: Bundle) -> dict[str, Samples]:
    samples = {"good": decoded(old, []), "bad": decoded(old, [])}
    for kind, kept in calibration.kept_images(old.folder).items():
        names = [f"held-out {kind} image {number}" for number in range(len(kept.groups))]
        samples[kind] = dataclasses.replace(in_memory(kept.pixels, names), groups=kept.groups)
    return samples


def _rule_of(threshold: ThresholdRecord) -> Rule:
    review = threshold.review.target if threshold.review else None
    return Rule(threshold.rule, threshold.target, threshold.per, review)


def _threshold_source(old: Bundle, new: Mapping[str, Samples], kept: Samples) -> str:
    """Returns which images set the new threshold, as `UpdateRecord.threshold_from` names them.

    Never those of --good: people choose them because they were flagged, so they say nothing about ordinary parts.
    """
    rule = _rule_of(old.record.threshold)
    if len(new["held"]):
        _check_calibration(old, new["held"])
        return "given"
    if count_parts(kept) >= rule.least_good:
        return "kept"
    if rule.name == "false_alarm" and not len(new["bad"]) and old.fitted.detector.extension_only_lowers_scores():
        return "unchanged"
    remedy = "Export it again with --images"
    if rule.per == "image":
        remedy = f"Add --calibrate-on with at least {rule.least_good} good parts, taken as they come"
        remedy += ", or export again with --images"
    raise InputError(
        f"An update can raise {old.record.name}'s scores, so it needs a new threshold, which the images of --good "
        f"cannot set. {remedy}. (A plugin whose scores can only fall says so with `extension_only_lowers_scores`.)"
    )


def _check_calibration(old: Bundle, samples: Samples) -> None:
    if old.record.threshold.per == "part":
        raise InputError(
            "--calibrate-on: the threshold was set with --per part, and new images need not show each part as often. "
            "Export again, with --images for later updates."
        )
    flagged = int(np.sum(old.fitted.score(samples, "held out").scores > old.threshold))
    if flagged > len(samples) * (1 + old.record.threshold.false_alarm.value) / 2:
        raise InputError(
            f"--calibrate-on: the bundle flags {flagged:,} of these {len(samples):,} images. A threshold from "
            "them would let bad parts pass. Give good parts as they come. False alarms belong under --good; and if the "
            "light or the camera has changed, run and export again."
        )


def _keep_threshold(old: Bundle, new_hashes: np.ndarray) -> dict[str, Any]:
    """Returns the manifest's changes if scores can only have fallen: the misses that were measured no longer hold."""
    threshold = copy.deepcopy(old.manifest["threshold"])
    threshold["miss"] = None
    if "per_part" in threshold:
        threshold["per_part"]["miss"] = None
    if threshold.get("review"):
        threshold["review"] |= {"bad": None, "passed": None}
    calibration.add_seen(old.folder, new_hashes)
    return {"threshold": threshold}


def _set_threshold(old: Bundle, fitted: Fitted, good: Samples, bad: Samples, new_hashes: np.ndarray) -> dict[str, Any]:
    """Applies the bundle's rule to these held-out samples, stores their scores, and returns the manifest's changes."""
    good_scores, heat = _scored(fitted, good)
    bad_scores, _ = _scored(fitted, bad)
    changes = {"threshold": _rule_of(old.record.threshold).apply(good_scores, bad_scores), "heat": heat}
    seen = None if old.seen is None else np.concatenate([old.seen, new_hashes])
    calibration.write_scores(old.folder, good_scores, bad_scores, seen)
    if old.record.kept_images:
        return changes | {"kept_images": calibration.keep_images(old.folder, good_scores, bad_scores)}
    return changes


def _extended(old: Bundle, good: Samples, bad: Samples) -> Fitted:
    if not len(good) and not len(bad):
        return old.fitted
    task = FitTask(Fold("update", good, good[:0], bad, bad[:0], {}), entries.checkpoints(uuid.uuid4().hex), "update")
    try:
        return old.fitted.extend(task)
    except (Skip, ValueError) as error:
        raise InputError(f"{old.record.name} cannot be updated: {describe(error)}.") from error


def _scored(fitted: Fitted, samples: Samples) -> tuple[CalibrationScores, list[float] | None]:
    """Returns the scores of held-out samples, and the range of their heat maps."""
    scored = fitted.score(samples, "held out")
    heat = calibration.heat_range([median_and_peak(maps) for maps in scored.maps])
    return CalibrationScores(scored.scores, samples.groups, [samples]), heat


def _report_unlearnt(fitted: Fitted, threshold: float, good: Samples, bad: Samples) -> None:
    """Says which of the added images still get the wrong verdict."""
    for samples, label in ((good, "good"), (bad, "bad")):
        flagged = fitted.score(samples, f"added {label}").scores > threshold
        if len(wrong := samples.ids[flagged == (label == "good")]):
            progress.warn(
                f"{len(wrong):,} of the {len(samples):,} added {label} images are still not judged {label}, such as "
                f"{wrong[0]}. A few images move some methods little."
            )
