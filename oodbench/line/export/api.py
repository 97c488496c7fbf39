"""`oodbench.export`."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.cache import entries
from oodbench.contract.members import most_replicas
from oodbench.data.assembly import LoadedData
from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.data.images import preprocess
from oodbench.data.images.framing import located_input
from oodbench.data.parts import feature_rules
from oodbench.data.samples import Samples
from oodbench.errors import Diverged, InputError, Skip, describe
from oodbench.line.bundle import archive, card
from oodbench.line.bundle.calibration import heat_range, keep_images, write_scores
from oodbench.line.bundle.components import save_component
from oodbench.line.bundle.patterns import record_patterns
from oodbench.line.bundle.record import BundleRecord, MistakesRecord, ThresholdRecord
from oodbench.line.bundle.saving import load_fitted, read_record, save_fitted
from oodbench.line.export.originals import evenly, originals
from oodbench.line.judging.frame_check import fit_frame_check
from oodbench.line.onnx import file as onnx_file
from oodbench.protocol.paths import DATA
from oodbench.registry import Registry
from oodbench.report.content.run_results import RunResults
from oodbench.run_directory.records import CellRecord
from oodbench.run_directory.store import RunStore
from oodbench.runs.experiment.entries import Row
from oodbench.runs.experiment.loading import Experiment, data_folder, sources_of
from oodbench.runs.final import reopening
from oodbench.runs.final.final_fit import FinalFit, final_fit
from oodbench.runs.final.final_fold import Demand, cross_validates
from oodbench.runs.final.sameness import check_against_run, scores_of_run
from oodbench.runs.publishing.origin import Origin
from oodbench.stats.thresholds.conformal import least_samples
from oodbench.stats.thresholds.rules import Rule, mistakes

FRAMES = 500  # training images that set the limits of the frame check


def export(
    run: str | Path,
    detector: str,
    out: str | Path,
    *,
    false_alarm: float | None = None,
    recall: float | None = None,
    youden: bool = False,
    per: str = "image",
    calibration: float | None = None,
    seed: int | None = None,
    fold: str | None = None,
    plugins: Sequence[str | Path] = (),
    data: str | Path | None = None,
    root: str | Path | None = None,
    device: str | None = None,
    offline: bool = False,
    quiet: bool = False,
    review: float | None = None,
    frame_check: bool = True,
    images: bool = False,
) -> dict[str, Any]:
    """Write one row of a run as a bundle, or if `out` ends in .onnx as an ONNX file, and return its manifest.

    The arguments are those of `oodbench export`.
    """
    store, out = RunStore(Path(run).expanduser()), Path(out).expanduser()
    board = RunResults(store.read_run(), store.read_results())
    described, cell = reopening.row_and_cell(board, detector, seed)
    rule = Rule.of(false_alarm, recall, youden, board.protocol["false_alarm"], per, review)
    if calibration is not None and not 0 < calibration < 1:
        raise InputError(f"--calibration is a fraction between 0 and 1, not {calibration:g}.")
    if as_onnx := out.suffix.lower() == ".onnx":
        onnx_file.check_target(out)
        table = board.protocol["data"].get("table") or {}
        onnx_file.check_kind(detector, board.protocol["input"]["kind"], table.get("boxes") == "detected")
    else:
        archive.check_target(out)
    with progress.shown(not quiet), entries.in_use(), tempfile.TemporaryDirectory() as scratch:
        origin, folder = Origin.read(store.folder), Path(scratch)
        sources = sources_of(registry := Registry(plugins), data_folder(data or reopening.data_of(origin)), offline)
        experiment = reopening.experiment_of(origin, board, described, root, registry, sources, device, store.folder)
        row = next(row for row in experiment.rows if row.name == detector)
        prepared = reopening.same_data(experiment, board.record)
        demand = Demand(rule.least_good, rule.name != "false_alarm", calibration)
        progress.say(f"Preparing {detector}")
        try:
            final = final_fit(experiment, prepared, row, CellRecord.model_validate(cell), fold, demand)
            check_against_run(experiment, prepared, final, board.rows[detector], store)
            good, bad = final.calibration()
        except (ValueError, Skip, Diverged) as error:
            raise InputError(f"{detector} cannot be fitted for export: {describe(error)}") from error
        if final.leaves_one_out and false_alarm is None:
            rule = rule.supported_by(good)
        # Held-out samples come first: a small training set can be fitted so exactly that its scores are rounding error.
        compared = next(samples for samples in (*good.sets, *bad.sets, final.examples) if len(samples))[:4]
        manifest = {
            "name": detector,
            "oodbench": version("oodbench"),
            "threshold": rule.apply(good, bad) | {"leave_one_out": final.leaves_one_out},
            **_model(experiment, final, row, compared, folder),
            **_parts(experiment, prepared, final, folder),
            "input": _input(experiment, folder),
            "grey": not np.ptp(final.examples[:8].read(), axis=1).any(),
            "precision": experiment.accelerator.precision,
            "frame_check": _frame_limits(experiment, final, good) if frame_check else None,
            "tested": None,
            "heat": heat_range(final.heat),
            "refitted": final.anew,
            "trained_on": len(final.fold.train),
            "run": {key: board.record[key] for key in ("name", "profile", "fingerprint")}
            | {"auroc": {key: board.as_chosen(detector)[key] for key in ("value", "ci_low", "ci_high")}}
            | {"measured_on": board.title(board.headline)},
        }
        record = read_record(manifest, registry)
        file = onnx_file.OnnxFile(record, registry, folder) if as_onnx else None
        if file:
            good, bad = _with_own_scores(file, record, final, good, bad)
            record.threshold = ThresholdRecord.model_validate(record["threshold"] | rule.apply(good, bad))
        if cross_validates(experiment.protocol):
            rates = rule.mistakes(record.threshold.value, *final.as_on_the_line(good, bad))
            record.threshold = ThresholdRecord.model_validate(record["threshold"] | rates)
        else:
            tested = final.tested({} if final.anew else scores_of_run(prepared, final, store))
            rates = mistakes(record.threshold.value, *final.as_on_the_line(*tested))
            record.tested = MistakesRecord.model_validate(rates)
        record.warnings = [board.local_paths.hide(warning) for warning in _warnings(record, board, final)]
        if file:
            file.write(record, good.scores, out)
        else:
            seen = [samples.hashes for samples in (*final.learnt_from, *good.sets, *bad.sets)]
            write_scores(folder, good, bad, np.concatenate(seen))
            if images and final.fitted.can_extend and not final.leaves_one_out:
                record.kept_images = keep_images(folder, good, bad)
            archive.pack(folder, record.to_dict(), card.render(record), out)
    return record.to_dict()


def _model(experiment: Experiment, final: FinalFit, row: Row, compared: Samples, folder: Path) -> dict[str, Any]:
    """Saves the fit, loads it again and compares, so that a detector which does not survive shows now."""
    fitted, backbones = final.fitted, experiment.backbones
    members = backbones.members(list(row.backbones), most_replicas(fitted.detector), fitted.batch_builder.seed)
    try:
        record = save_fitted(fitted, [backbones.of(member) for member in members], experiment.registry, folder)
        loaded = load_fitted(record, experiment.registry, folder, experiment.accelerator)
        before, after = fitted.score(compared).scores, loaded.score(compared).scores
    except OSError:
        raise
    except Exception as error:
        raise InputError(f"{row.name} cannot be exported: {describe(error)}") from error
    slack = 1e-3 if experiment.accelerator.precision == "float32" else 5e-2
    if not np.allclose(before, after, slack, slack * max(np.abs(before).max(), 1)):
        raise InputError(f"{row.name} scores differently once saved and loaded. `oodbench check` says what to change.")
    return record.to_dict() | record_patterns(loaded, experiment.protocol.input.sample_kind)


def _parts(experiment: Experiment, prepared: LoadedData, final: FinalFit, folder: Path) -> dict[str, Any]:
    if not prepared.parts:
        return {"table": None, "locator": None}
    spec, labels, locator = prepared.parts.spec, prepared.parts.labels, None
    if experiment.locating and final.locator:
        shutil.copytree(final.locator, folder / "locator")
        given = experiment.locating.locator
        files = [field.name for field in dataclasses.fields(given) if isinstance(getattr(given, field.name), Path)]
        locator = save_component("locators", given, experiment.registry, folder, dict.fromkeys(files))
    features, templates = labels.indices("feature"), labels.indices("template")
    holds = [np.unique(features[templates == index]).tolist() for index in range(len(labels.names("template")))]
    kept = {"file", "feature", "template", "box", "box_format", "pad", "encoding", "header", *feature_rules.KEYS}
    table = spec.model_dump(include=kept | {"label", "good", "bad", "group", "group_pattern", "view_marks"})
    if listed := feature_rules.FeatureRules(table).templates:  # these also hold the features that an earlier one has
        names = labels.names("feature")
        holds = [[i for i, name in enumerate(names) if name in listed[key]] for key in labels.names("template")]
    return {"table": table | {"template_features": holds}, "locator": locator}


def _input(experiment: Experiment, folder: Path) -> dict[str, Any]:
    """Returns the protocol's `input`. Its `ignore` file is copied into the bundle."""
    spec = located_input(experiment.protocol.input, experiment.sources.data)
    if not spec.ignore:
        return spec.model_dump()
    name = f"ignore{Path(spec.ignore).suffix}"
    shutil.copyfile(spec.ignore, folder / name)
    return spec.model_dump() | {"ignore": f"{DATA}/{name}"}


def _frame_limits(experiment: Experiment, final: FinalFit, good: CalibrationScores) -> dict[str, Any] | None:
    """Sets the limits on the training images, and counts the held-out good frames that they refuse."""
    spec = located_input(experiment.protocol.input, experiment.sources.data)
    images = (part.image for part in originals(evenly(final.examples, FRAMES)))
    if (check := fit_frame_check(images, spec, final.fitted.problem.boxed)) is None:
        return None
    sets = good.sets if len(final.fold.train) else ()  # without training images, the holdout has set the limits
    held = (part.image for samples in sets for part in originals(evenly(samples, FRAMES)))
    faults = [check.fault(preprocess.open_image(image, spec)) for image in held]
    return check.limits.to_dict() | {"refused": sum(map(bool, faults)), "tried": len(faults)}


def _with_own_scores(
    file: onnx_file.OnnxFile, record: BundleRecord, final: FinalFit, good: CalibrationScores, bad: CalibrationScores
) -> tuple[CalibrationScores, CalibrationScores]:
    """Compares the file with the bundle. Returns the good and the bad calibration scores that hold for the file.

    Leave-one-out scores come from other fits. Those stay, and the training images serve for the comparison.
    """
    sets = [samples for side in (good, bad) for samples in side.sets]
    expected = [side.scores[: sum(map(len, side.sets))] for side in (good, bad)]
    if final.leaves_one_out:
        sets.append(final.fold.train)
        expected.append(final.fitted.score(final.fold.train).scores)
    own = file.scores((part for samples in sets for part in originals(samples)), sum(map(len, sets)))
    record.onnx = file.compare(own, np.concatenate(expected), good.scores)
    if final.leaves_one_out:
        return good, bad
    record.onnx.sets_threshold = True
    return CalibrationScores(own[: len(good)], good.groups), CalibrationScores(own[len(good) :], bad.groups)


def _warnings(record: BundleRecord, board: RunResults, final: FinalFit) -> Iterator[str]:
    threshold = record.threshold
    if board.synthetic:
        yield "The run's AUROC is from synthetic data."
    if board.record["profile"] == "smoke":
        yield "The run used the smoke profile, which only shows that everything works."
    if final.leaves_one_out and threshold.false_alarm:
        count = threshold.false_alarm.parts
        yield (
            f"Leave-one-out scores set the threshold, so the rate is approximate. {count} good parts "
            f"support no rate below {1 / (count + 1):.1%}, and 5% needs {least_samples(0.05)}."
        )
    if final.fold.missed is not None and len(final.fold.missed.samples):
        yield (
            f"The locator finds nothing in {len(final.fold.missed.samples):,} of the rows that were measured. The "
            "rates count them as rejected, on top of the threshold's own false alarms."
        )
    if threshold.rule == "youden":
        yield "Youden's J was chosen on the calibration samples, so rates from those samples are optimistic."
    yield from final.fitted.notes
