"""What an `oodbench.Fitted` shows of itself at the prompt."""

import dataclasses
import textwrap
from collections.abc import Iterator

from oodbench.data.tensors import takes_tokens
from oodbench.in_memory.user_fit import MODEL, Calibration, UserFit
from oodbench.line.bundle.record import ThresholdRecord
from oodbench.line.export.classifier import classifier_record
from oodbench.wording import join, printable

_WIDTH = 110  # characters of a line
_CLASSES_SHOWN = 10


def describe_fit(fit: UserFit, calibration: Calibration, threshold: ThresholdRecord | None) -> str:
    """Returns a title, and below it a line for each fact."""
    lines = [_title(fit)]
    for fact in _facts(fit, calibration, threshold):
        lines.append(textwrap.fill(printable(fact), _WIDTH, initial_indent="  ", subsequent_indent="    "))
    return "\n".join(lines)


def _title(fit: UserFit) -> str:
    detector = fit.fitted.detector
    changed = []
    for field in dataclasses.fields(detector):
        value = getattr(detector, field.name, None)
        if field.init and isinstance(value, int | float | str) and value != field.default:
            changed.append(f"{field.name}={value!r}")
    title = f"Fitted {fit.name}({', '.join(changed)})" if changed else f"Fitted {fit.name}"
    extractors = fit.fitted.batch_builder.extractors
    networks = [type(one.network.module).__name__ if one.name == MODEL else one.name for one in extractors]
    return f"{title} on {join(networks)}" if networks else title


def _facts(fit: UserFit, calibration: Calibration, threshold: ThresholdRecord | None) -> Iterator[str]:
    builder = fit.fitted.batch_builder
    tokens = takes_tokens(fit.spec.sample_kind)
    shape = f"up to {builder.shape[-1]:,} tokens" if tokens else "×".join(map(str, builder.shape))
    scale = f", {fit.scale.value}" if fit.scale else ""
    yield f"Samples: {'text' if fit.spec.sample_kind.is_text else shape}{scale}, on {builder.accelerator.device}"
    yield f"Training samples: {fit.trained_on:,}"
    if fit.classes:
        more = ", ..." if len(fit.classes) > _CLASSES_SHOWN else ""
        yield f"Classes ({len(fit.classes):,}): {', '.join(fit.classes[:_CLASSES_SHOWN])}{more}"
    yield from _threshold(fit, calibration, threshold)
    for note in fit.fitted.notes:
        yield f"Note: {note}"


def _threshold(fit: UserFit, calibration: Calibration, threshold: ThresholdRecord | None) -> Iterator[str]:
    good = calibration.good
    if good is None:
        yield f"Threshold: none, since {calibration.obstacle}"
        return
    if threshold is None:
        yield f"Threshold: none yet. `threshold()` sets it on {len(good):,} held-out samples"
        return
    aim = f"{100 * (threshold.target or 0):g}% false alarms"
    yield f"Threshold: {threshold.value:.5g}, for {aim}, from {len(good):,} held-out samples"
    record = classifier_record(fit.classes, good, threshold)
    if record.accuracy and record.accepted_accuracy:
        yield f"Accuracy: {record.accepted_accuracy.value:.1%} on those it accepts, {record.accuracy.value:.1%} on all"
