"""`oodbench.export`."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oodbench import progress
from oodbench.cache import entries
from oodbench.errors import InputError
from oodbench.files.atomic import atomic
from oodbench.files.outputs import check_output
from oodbench.line.bundle import archive, card
from oodbench.line.bundle.held_out import keep_images
from oodbench.line.bundle.provenance import list_samples, with_new_model
from oodbench.line.bundle.record import BundleRecord, ThresholdRecord
from oodbench.line.export.contents import assemble, check_variants, save_scores
from oodbench.line.export.onnx_file import check_can_quantise, write_onnx
from oodbench.line.export.stored_fit import check_keeps_no_images, check_self_contained
from oodbench.line.onnx.file import check_convertible, check_onnx_output
from oodbench.registry import Registry
from oodbench.runs.final.api import FinishedRow, FitToExport
from oodbench.stats.thresholds.rules import ThresholdRule
from oodbench.stats.thresholds.variants import of_commonest_variant


def export(
    run: str | os.PathLike[str],
    detector: str,
    out: str | Path,
    *,
    onnx: str | Path | None = None,
    int8: bool = False,
    false_alarm: float | None = None,
    recall: float | None = None,
    youden: bool = False,
    per: str = "image",
    review: float | None = None,
    calibration: float | None = None,
    seed: int | None = None,
    fold: str | None = None,
    frame_check: bool | None = None,
    images: bool = False,
    plugins: Sequence[str | Path] = (),
    data: str | Path | None = None,
    root: str | Path | None = None,
    device: str | None = None,
    offline: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Writes a detector of a run as one file, with its preprocessing and its threshold.

    The run's data is read again. After a cross-validation the detector is fitted once more, on all but the parts that
    set the threshold. After a fixed split the file holds the evaluated fit, wherever that can have a threshold.

    Args:
        run: A run directory, or its `Result`.
        detector: The name of a row of its leaderboard.
        out: The bundle to write, or an ONNX file if the name ends in `.onnx`. It may replace only an earlier export.
        onnx: A name that ends in `.onnx`, to write the same fit there too. Either both files are written, or neither.
        int8: Whether to quantise the ONNX file's convolutional backbones. Its own scores set its threshold and rates.
        false_alarm: The share of the good that may be flagged. By default, the protocol's.
        recall: In place of `false_alarm`: the share of the bad that must be caught.
        youden: In place of `false_alarm`: take the threshold with the largest recall minus false alarms.
        per: Whether those shares count each `"image"`, or each `"part"`, which is flagged if any of its images is.
        review: The share of the good that may get the verdict `review`, in a band below the threshold.
        calibration: After a cross-validation, the share of the parts that set the threshold. By default, 0.2 to 0.5.
        seed: The seed whose fit is written. By default, the row's first.
        fold: The category or class, if the run has a detector for each.
        frame_check: Whether blank, dark, blurred and misshapen frames get the verdict `error`. By default they do,
            unless the detector guards a classifier.
        images: Whether the bundle keeps pictures of held-out parts, with which `update` sets a new threshold.
        plugins: The plugin files that the row needs.
        data: The folder of local data sets, if it has moved since the run.
        root: The protocol's folder, if it has moved since the run.
        device: `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`. By default, the best one present.
        offline: Whether to download no data sets.
        quiet: Whether to show no progress.

    Returns:
        The file's manifest as plain values. Its `threshold` has the `value`, and the rates `false_alarm` and `miss`.
        With `onnx`, that file's manifest is under `onnx_file`.

    Raises:
        InputError: The data or the detector has changed since the run, too few parts can set the threshold, or the
            detector cannot be written in this format.

    Example:
        >>> manifest = oodbench.export("runs/parts", "patchcore", "parts.ood", false_alarm=0.01)  # doctest: +SKIP
        >>> manifest["threshold"]["target"]  # doctest: +SKIP
        0.01
    """
    run = Path(run).expanduser()
    out = Path(out).expanduser()
    onnx_out = _checked_onnx_output(out, Path(onnx).expanduser() if onnx else None, int8)
    if calibration is not None and not 0 < calibration < 1:
        raise InputError(f"--calibration is a fraction between 0 and 1, not {calibration:g}.")

    with progress.shown(not quiet), entries.in_use(), tempfile.TemporaryDirectory() as scratch:
        registry = Registry(plugins)
        row = FinishedRow.open(run, detector, seed, registry, data=data, root=root, device=device, offline=offline)
        rule = ThresholdRule.of(false_alarm, recall, youden, row.false_alarm, per, review, row.robust_threshold)
        check_self_contained(detector, row.input)
        if row.has_variants:
            check_variants(detector, row.input)
        if onnx_out:
            check_convertible(detector, row.input, row.needs_locator)

        fit = row.fit(rule, calibration, fold, int8)
        if fit.leaves_one_out and false_alarm is None:
            rule = rule.supported_by(of_commonest_variant(fit.good))

        if int8:
            check_can_quantise(detector, fit)
        if not images:
            check_keeps_no_images(detector, fit.fitted, "Add --images to allow that.")

        folder = Path(scratch)
        record = assemble(row, fit, rule, frame_check, registry, folder)
        if onnx_out == out:
            return write_onnx(record, fit, rule, int8, registry, folder, out).to_dict()
        with atomic(out) as partial:  # so that neither file is written unless both are
            manifest = _write_bundle(folder, record, fit, images, partial).to_dict()
            if onnx_out:
                manifest["onnx_file"] = write_onnx(record, fit, rule, int8, registry, folder, onnx_out).to_dict()
    return manifest


def _checked_onnx_output(out: Path, onnx: Path | None, int8: bool) -> Path | None:
    """Refuses outputs that would replace a file of the user's. Returns where an ONNX file is to be written, if any."""
    if out.suffix.lower() == ".onnx":
        if onnx:
            raise InputError(f"With --onnx, --out is the bundle. Name it {out.with_suffix('.ood')}, or drop --onnx.")
        check_onnx_output(out, "--out")
        return out
    check_output(out, archive.BUNDLE)
    if onnx:
        check_onnx_output(onnx, "--onnx")
    elif int8:
        raise InputError(f"--int8 is for an ONNX file. Add --onnx {out.with_suffix('.onnx')}.")
    return onnx


def _write_bundle(folder: Path, record: BundleRecord, fit: FitToExport, images: bool, out: Path) -> BundleRecord:
    """Adds the held-out scores to what `assemble` has put into `folder`, and packs it. Returns the written record."""
    save_scores(folder, fit)
    if images and fit.leaves_one_out:
        progress.warn(
            "--images keeps no pictures here, since all the good parts were fitted on and none is held out. "
            f"{_updates_without_pictures(record.threshold)} With enough parts, set data.holdout in place of "
            "data.leave_one_out, and run again."
        )
    elif images and fit.fitted.can_extend:
        kept = keep_images(folder, fit.good, fit.bad, list(record.variants))
        record = record.model_copy(update={"kept_images": kept})
    list_samples(folder, _names_by_role(fit))
    record = with_new_model(record, folder)
    archive.pack(folder, record.to_dict(), card.render(record), out)
    return record


def _updates_without_pictures(threshold: ThresholdRecord) -> str:
    """Returns in words which updates a bundle with this threshold can take, if it holds no pictures."""
    if threshold.rule != "false_alarm":
        return f"With --{threshold.rule}, this bundle therefore cannot be updated."
    if threshold.per == "part":
        return "With --per part, it therefore takes no update that needs a new threshold."
    return "An update that needs a new threshold takes --calibrate-on."


def _names_by_role(fit: FitToExport) -> dict[str, list[str]]:
    """Returns the names of the samples that the fit could learn from, and of those that were held out from it."""
    held_out_good = [name for samples in fit.good.sets for name in samples.ids.tolist()]
    held_out_bad = [name for samples in fit.bad.sets for name in samples.ids.tolist()]
    held_out = {*held_out_good, *held_out_bad}
    good = [*fit.fold.train.ids.tolist(), *(name for name in fit.fold.holdout.ids.tolist() if name not in held_out)]
    outliers = [*fit.fold.outliers.ids.tolist(), *fit.fold.holdout_outliers.ids.tolist()]
    bad = [name for name in outliers if name not in held_out]
    return {"good": good, "bad": bad, "held-out good": held_out_good, "held-out bad": held_out_bad}
