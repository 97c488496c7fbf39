"""`oodbench.update`: a new bundle that has also learnt from new images, without the original data."""

import dataclasses
import uuid
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.data.decoding import in_memory
from oodbench.data.samples import Samples
from oodbench.data.splits import Fold
from oodbench.deploy import archive, calibration, card
from oodbench.deploy.bundle import Bundle, load
from oodbench.deploy.calibration import Held
from oodbench.deploy.new_images import decoded, new_samples, parts_of
from oodbench.deploy.onnx import file as onnx_file
from oodbench.deploy.record import BundleRecord
from oodbench.deploy.saving import DETECTOR_FILE, score_pattern
from oodbench.deploy.threshold import Rule
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.errors import InputError, Skip, describe
from oodbench.registry import Registry
from oodbench.store import cache
from oodbench.store.outputs import refuse_input

HELD_SHARE = 0.2  # of the new good images, if those have to set the threshold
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
        rule, kept = Rule.of_record(old.record.threshold), _kept_samples(old)
        learnt, held_good, source = _divided(new, kept["good"], rule)
        fitted = _extended(old, learnt, new["bad"])
        (good_scores, heat), (bad_scores, _) = _scored(fitted, held_good), _scored(fitted, kept["bad"])
        step = {"good": len(learnt), "bad": len(new["bad"]), "threshold_from": source}
        manifest = old.manifest | {
            "oodbench": version("oodbench"),
            "probe": score_pattern(fitted),
            "threshold": rule.apply(good_scores, bad_scores),
            "tested": None,
            "heat": heat,
            "updates": [*old.manifest.get("updates", ()), step],
        }
        record = BundleRecord.model_validate(manifest)
        _report_unlearnt(fitted, record.threshold.value, learnt, new["bad"])
        fitted.save(old.folder / DETECTOR_FILE)
        seen = None if old.seen is None else np.concatenate([old.seen, *(some.hashes for some in new.values())])
        calibration.write_scores(old.folder, good_scores, bad_scores, seen)
        if record.kept_images:
            record.kept_images = calibration.keep_images(old.folder, good_scores, bad_scores)
        if onnx:
            examples = [part for some in parts.values() for part in some][:COMPARED]
            file = onnx_file.OnnxFile(record, Registry(plugins), old.folder)
            expected = fitted.score(decoded(old, examples)).scores
            own = file.scores(examples, len(examples))
            compared = file.compare(own, expected, good_scores.scores)
            file.write(record.model_copy(update={"onnx": compared, "kept_images": 0}), good_scores.scores, onnx)
        archive.pack(old.folder, record.to_dict(), card.render(record), out)
    return record.to_dict()


def _check_arguments(bundle: Path, out: Path, onnx: Path | None, has_images: bool) -> None:
    if not has_images:
        raise InputError("Give new images with --good, --bad or --calibrate-on.")
    if out.suffix.lower() == ".onnx":
        raise InputError(
            f"--out is the new bundle, which the next update needs. For an ONNX file too, add --onnx {out}."
        )
    refuse_input("--out", out, [bundle])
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
    if has_bad and "outliers" not in fitted.detector.access():
        raise InputError(f"--bad: {name} learns from good images alone. `oodbench evaluate` measures it on bad ones.")


def _check_rule(old: Bundle, has_calibration: bool) -> None:
    """Raises an error unless the rule that set the threshold can be applied again."""
    rule = old.record.threshold.rule
    was_set = f"{old.record.name}'s threshold was set with --{rule}"
    if rule == "recall" and has_calibration:
        raise InputError(f"--calibrate-on: {was_set}, which good images do not move. Run and export again.")
    if rule != "false_alarm" and "bad" not in calibration.kept_images(old.folder):
        raise InputError(f"{was_set}, on bad images that the bundle does not hold. Run and export again.")


def _kept_samples(old: Bundle) -> dict[str, Samples]:
    samples = {"good": decoded(old, []), "bad": decoded(old, [])}
    for kind, kept in calibration.kept_images(old.folder).items():
        names = [f"held-out {kind} image {number}" for number in range(len(kept.groups))]
        samples[kind] = dataclasses.replace(in_memory(kept.pixels, names), groups=kept.groups)
    return samples


def _divided(new: dict[str, Samples], kept: Samples, rule: Rule) -> tuple[Samples, Samples, str]:
    """Returns the good images to learn from, those that set the threshold, and where the latter come from."""
    good = new["good"]
    kept_count = len(np.unique(kept.groups)) if rule.per == "part" else len(kept)
    if not len(new["held"]) and kept_count >= rule.least_good:
        return good, kept, "kept"
    if rule.per == "part":
        raise InputError(
            "The threshold was set with --per part, and new images do not say which part they show. So only the "
            f"bundle's own held-out parts can set it again: it takes {rule.least_good}, and holds {kept_count}."
        )
    if len(new["held"]):
        return good, new["held"], "given"
    count = max(rule.least_good, round(HELD_SHARE * len(good)))
    if count >= len(good):
        raise InputError(
            f"The bundle holds {kept_count} held-out good images, and its threshold takes {count} which are not "
            f"fitted on. Give more than {count} with --good, or {count} ordinary ones with --calibrate-on."
        )
    is_held = np.isin(good.hashes, np.sort(good.hashes)[:count])  # a random choice that no order changes
    return good[~is_held], good[is_held], "new"


def _extended(old: Bundle, good: Samples, bad: Samples) -> Fitted:
    if not len(good) and not len(bad):
        return old.fitted
    task = FitTask(Fold("update", good, good[:0], bad, bad[:0], {}), cache.checkpoints(uuid.uuid4().hex), "update")
    try:
        return old.fitted.extend(task)
    except (Skip, ValueError) as error:
        raise InputError(f"{old.record.name} cannot be updated: {describe(error)}.") from error


def _scored(fitted: Fitted, samples: Samples) -> tuple[Held, list[float] | None]:
    """Returns the scores of held-out samples, and the range of their heat maps."""
    scored = fitted.score(samples, "held out")
    heat = calibration.heat_range([calibration.median_and_peak(maps) for maps in scored.maps])
    return Held(scored.scores, samples.groups, [samples]), heat


def _report_unlearnt(fitted: Fitted, threshold: float, good: Samples, bad: Samples) -> None:
    """Says which of the added images still get the wrong verdict."""
    for samples, label in ((good, "good"), (bad, "bad")):
        flagged = fitted.score(samples, f"added {label}").scores > threshold
        if len(wrong := samples.ids[flagged == (label == "good")]):
            progress.warn(
                f"{len(wrong):,} of the {len(samples):,} added {label} images are still not judged {label}, such as "
                f"{wrong[0]}. A few images move some methods little."
            )
