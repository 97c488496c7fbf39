"""A bundle's card: what it is, and what was measured."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oodbench.line.bundle.record import (
    BundleRecord,
    ClassifierRecord,
    FrameLimits,
    MistakesRecord,
    OnnxRecord,
    RateRecord,
    SourceRunRecord,
    ThresholdRecord,
    UpdateRecord,
    VariantRecord,
    source_of_misses,
)
from oodbench.report.content.document import Bullets, Heading
from oodbench.report.content.text import with_interval
from oodbench.report.writers import markdown
from oodbench.stats.thresholds.conformal import MOST_MISSES
from oodbench.stats.thresholds.variants import FEWEST_PARTS
from oodbench.wording import join

SHOWN_DIGITS = 5  # of a threshold
_THRESHOLD_AFTER_UPDATE = {
    "kept": "set the threshold on the bundle's held-out images",
    "given": "set the threshold on new good images that were given for that",
    "unchanged": "kept the threshold. It could only lower scores, so false alarms have not risen, but misses may have",
    "new": "set the threshold on some of those images. If they were false alarms, bad parts now pass: export again",
}


def render(record: BundleRecord) -> str:
    """Returns the card as Markdown."""
    title = f"{record.name}, from {record.run.name}" if record.run else record.name
    return markdown.write([Heading(title, 1), Bullets(list(_statements(record)))])


def lines(manifest: Mapping[str, Any]) -> list[str]:
    """Returns the card as plain lines for a terminal, from the manifest that `export` or `update` returns."""
    return list(_statements(BundleRecord.model_validate(manifest)))


def _statements(record: BundleRecord) -> Iterator[str]:
    aim = _aim(record.threshold)
    if record.variants:
        yield f"Each variant has a threshold of its own, set for {aim}. The first rates are of all together."
    else:
        yield f"A score above {_rounded(record.threshold.value)} is bad. The threshold was set for {aim}."
    yield from _expected_mistakes(record.threshold, record.tested, bool(record.updates))
    if record.misses_most_bad_parts:
        yield "It is expected to miss most bad parts."
    if record.threshold.standing_out:
        yield _standing_out(record.threshold)
    if record.variants:
        yield from _variants(record)
    else:
        yield from _review_band(record.threshold)
    yield from _breakdowns(record)
    yield from _how_parts_count(record)
    if record.classifier:
        yield from _classifier(record.classifier, bool(record.updates))
    if record.run:
        yield _auroc_in_the_run(record.run)
    if record.run and record.run.latency and not record.onnx:
        yield f"Latency in the run, from one decoded sample to its score in torch: {record.run.latency}."
    yield from _history(record)
    yield _frame_check(record.frame_check)
    if record.kept_images:
        yield f"It holds {record.kept_images:,} pictures of held-out parts, for `update`."
    if record.onnx:
        yield from _onnx_file(record.onnx, bool(record.variants))
    for warning in record.warnings:
        yield f"At export: {warning}" if record.updates else warning
    yield "Thresholds are rounded here. The exact one is each verdict's `threshold`, and is in the file's metadata."
    like = "parts, light and optics like those of the run" if record.run else "data like the holdout"
    yield f"Intervals are 95%. The rates hold for {like}."


def _rounded(threshold: float) -> str:
    return np.format_float_positional(threshold, SHOWN_DIGITS, fractional=False, trim="-")


def _aim(threshold: ThresholdRecord) -> str:
    if threshold.target is None:
        aim = "the largest Youden's J"
    elif threshold.rule == "recall":
        aim = f"a recall of {100 * threshold.target:g}%"
    else:
        aim = f"{100 * threshold.target:g}% false alarms"
    if _has_several_images(threshold, "false_alarm") or _has_several_images(threshold, "miss"):
        return f"{aim} per {threshold.per}"
    return aim


def _auroc_in_the_run(run: SourceRunRecord) -> str:
    auroc = f"AUROC in the run: {with_interval(run.auroc.to_dict())}, on {run.measured_on}."
    return f"{auroc} The interval allows for picking from {run.picked_from} rows." if run.picked_from > 1 else auroc


def _standing_out(threshold: ThresholdRecord) -> str:
    found = f"Held-out good samples that stand out, and may be bad: {threshold.standing_out:,}. The run shows them."
    if threshold.robust:
        return (
            f"{found} They did not raise the threshold, and count as false alarms above. If they are good, "
            "`robust_threshold: false` holds the rate that was asked for."
        )
    return f"{found} They have raised the threshold, so bad parts may pass. `robust_threshold: true` prevents that."


def _variants(record: BundleRecord) -> Iterator[str]:
    for name, variant in record.variants.items():
        yield " ".join([f"Variant {name}:", *_about_a_variant(variant, record)])
        misses = source_of_misses(variant.threshold, variant.tested).miss if variant.threshold else None
        if misses and misses.value > MOST_MISSES:
            yield f"Most bad parts of {name} are expected to pass as good: {misses.value:.0%} of them."
    yield (
        "These rates are for frames that come with their variant's name. Others are recognised, and get the lowest "
        "threshold of the variants that they resemble. An unknown name, or a frame that looks like none, is never good."
    )
    yield (
        "A folder names a variant only by its very name. Any other, even a new product's, is taken for a date or a "
        "lot, and its frames are recognised: they can pass as a variant that they look like."
    )


def _about_a_variant(variant: VariantRecord, record: BundleRecord) -> Iterator[str]:
    threshold = variant.threshold
    if threshold is None:
        yield (
            f"it has no threshold, which takes {FEWEST_PARTS} held-out good parts, and it has {variant.parts}. Its "
            "frames get the verdict error."
        )
        return
    yield f"a score above {_rounded(threshold.value)} is bad."
    if threshold.target != record.threshold.target:
        yield (
            f"Its {variant.parts} held-out good parts are too few for {_aim(record.threshold)}, so that was set for "
            f"{_aim(threshold)}."
        )
    yield from _expected_mistakes(threshold, variant.tested, bool(record.updates))
    yield from _review_band(threshold)
    yield f"Without their name, {variant.recognised:,} of {variant.frames:,} good frames were recognised."


def _breakdowns(record: BundleRecord) -> Iterator[str]:
    """Yields the rates for each value of the `by` columns, and says which value has clearly more false alarms."""
    for column, values in record.by.items():
        for value, rates in values.items():
            sentences = [f"Where {column} is {value}:"]
            if rates.false_alarm:
                sentences += _rates("False alarms", rates, "false_alarm")
            if rates.miss:
                sentences += _rates("Misses", rates, "miss")
            if rates.false_alarm and rates.false_alarm.low > record.threshold.false_alarm.value:
                sentences.append("These false alarms are above the rate of all. data.table.variant would hold each.")
            yield " ".join(sentences)


def _expected_mistakes(threshold: ThresholdRecord, tested: MistakesRecord | None, is_updated: bool) -> Iterator[str]:
    is_promised = threshold.rule == "false_alarm"
    if tested and tested.false_alarm and tested.false_alarm.low > threshold.false_alarm.high:
        yield "That aim is missed: the test set has clearly more false alarms, so the holdout is unlike new data."
        yield from _rates("Expected false alarms, from the test set", tested, "false_alarm")
        yield from _rates("False alarms on data like the holdout", threshold, "false_alarm", is_promised)
        yield from _expected_misses(threshold, tested, is_updated)
    else:
        yield from _rates("Expected false alarms", threshold, "false_alarm", is_promised)
        yield from _expected_misses(threshold, tested, is_updated)
        if tested and tested.false_alarm:
            yield from _rates("False alarms on the test set", tested, "false_alarm")


def _expected_misses(threshold: ThresholdRecord, tested: MistakesRecord | None, is_updated: bool) -> Iterator[str]:
    rates = source_of_misses(threshold, tested)
    if rates.miss:
        yield from _rates("Expected misses", rates, "miss", threshold.rule == "recall")
    elif is_updated:
        yield "Expected misses: unknown since the update. `oodbench evaluate` measures them."
    else:
        yield "Expected misses: unknown, since no real bad sample is new to this fit."


def _review_band(threshold: ThresholdRecord) -> Iterator[str]:
    band = threshold.review
    if not band:
        return
    unit = "parts" if threshold.per == "part" else "samples"
    yield f"A score above {_rounded(band.value)}, up to the threshold, is for review."
    yield f"Good {unit} sent to review: {_rate(band.good, f'good {unit}')}"
    if band.bad and band.passed:
        yield f"Bad {unit} sent to review, which the misses include: {_rate(band.bad, f'bad {unit}')}"
        yield f"Bad {unit} that still pass as good: {_rate(band.passed, f'bad {unit}')}"


def _classifier(classifier: ClassifierRecord, is_updated: bool) -> Iterator[str]:
    yield f"It gives the classifier's prediction and its {len(classifier.classes):,} logits beside each verdict."
    if not classifier.accuracy:
        yield "Its accuracy is unknown, since the held-out samples had no labels of those classes."
        return
    when = ", at export" if is_updated else ""
    if classifier.accepted_accuracy:
        yield f"Accuracy on what it accepts{when}: {_rate(classifier.accepted_accuracy, 'samples')}"
    yield f"Accuracy without the guard: {_rate(classifier.accuracy, 'samples')}"
    yield "Those samples are all of known classes. An outlier that it accepts is a further mistake."


def _how_parts_count(record: BundleRecord) -> Iterator[str]:
    threshold = record.threshold
    if _has_several_images(threshold, "false_alarm") or _has_several_images(record.source_of_misses, "miss"):
        yield "A part counts as flagged if any of its images is."
        if threshold.per == "image" and threshold.target:
            yield "The target is for images. --per part holds it for parts."


def _history(record: BundleRecord) -> Iterator[str]:
    made = f", made at {record.made}" if record.made else ""
    data = f" Its run's data has the fingerprint {record.run.fingerprint}." if record.run else ""
    yield f"This is the model {record.model}{made}.{data}"
    if not record.run:
        how = "in Python"
    elif not record.refitted:
        how = "as in the run"
    elif record.threshold.leave_one_out:
        how = "again on all the data"
    elif record.updates:
        how = "again after the run"
    else:
        how = "again on all but a calibration part of whole groups"
    yield f"It was fitted {how}, with {record.trained_on:,} good samples."
    if record.table and record.table.order:
        held_out = "Blocks of consecutive parts" if record.threshold.leave_one_out else "The latest parts"
        yield f"{held_out}, by {' and '.join(record.table.order)}, set the threshold at export."
    for update in record.updates:
        added = f"{update.good:,} good and {update.bad:,} bad images"
        which = f"An update of {update.from_model} at {update.time}" if update.from_model else "A later update"
        yield f"{which} added {added}, and {_THRESHOLD_AFTER_UPDATE[update.threshold_from]}."
        if update.confirmed:
            yield f"{update.confirmed:,} of its good images looked bad, and were confirmed as good."
        yield _effect_on_known_bad(update)


def _effect_on_known_bad(update: UpdateRecord) -> str:
    known = update.known_bad
    if not known:
        return "What it did to bad parts is unknown. `update --known-bad`, or a bundle with --images, measures that."
    return (
        f"Of {known.images:,} known bad images, {known.flagged_before:,} were flagged before it and "
        f"{known.flagged_after:,} after it. It let {known.lost:,} pass that were flagged."
    )


def _onnx_file(file: OnnxRecord, has_variants: bool) -> Iterator[str]:
    if file.int8:
        yield f"It computes {join(file.int8)} in int8. The rates above are this file's, and the run was in floats."
    if file.in_turn:
        yield "It scores the samples of a batch one after another, since its code depends on the size of the batch."
    whose = "Its own scores" if file.sets_threshold else "The bundle's scores"
    compared = f"{file.compared:,} {'samples' if file.batched else 'images'}"
    yield (
        f"On {compared}, this file's scores were within {file.largest_difference:.2g} of the bundle's. "
        f"{whose} set the threshold."
    )
    if file.auroc is not None and file.bundle_auroc is not None:
        yield f"On those images its AUROC is {100 * file.auroc:.2f}, and the bundle's {100 * file.bundle_auroc:.2f}."
    if has_variants:
        yield "`score` and `serve` recognise variants. Any other program must give `variant`, and it is not checked."


def _frame_check(limits: FrameLimits | None) -> str:
    if not limits:
        return "It has no frame check: a blank or blurred frame is scored like any other."
    text = "A frame that is blank, far too dark or bright, blurred or of other proportions gets the verdict error."
    if limits.tried:
        text += f" That befell {limits.refused:,} of {limits.tried:,} held-out good frames."
    return text


def _has_several_images(rates: MistakesRecord, mistake: str) -> bool:
    """Returns whether the rate of `mistake`, which is false_alarm or miss, differs between images and parts."""
    of_images = getattr(rates, mistake)
    of_parts = getattr(rates.per_part, mistake)
    return of_parts is not None and of_images.parts < of_images.samples


def _rates(title: str, rates: MistakesRecord, mistake: str, promised: bool = False) -> Iterator[str]:
    """Yields the rate of images, and that of parts where it differs."""
    label = "good" if mistake == "false_alarm" else "bad"
    of_images = _rate(getattr(rates, mistake), f"{label} samples", promised)
    if _has_several_images(rates, mistake):
        yield f"{title}, per image: {of_images}"
        yield f"{title}, per part: {_rate(getattr(rates.per_part, mistake), f'{label} parts', promised)}"
    else:
        yield f"{title}: {of_images}"


def _rate(rate: RateRecord, counted: str, promised: bool = False) -> str:
    """Returns a rate in words. A `promised` one follows from the threshold's rank, so it has a value without events."""
    basis = f"{rate.samples:,} held-out {counted}"
    if rate.parts < rate.samples:
        basis += f" of {rate.parts:,} parts"
    if not rate.events and not promised:
        return f"none among {basis}, so up to {rate.high:.0%} (one-sided)."
    return f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%}), from {basis}."
