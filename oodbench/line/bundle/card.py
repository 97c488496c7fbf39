"""A bundle's card: what it is, and what was measured."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodbench.report.content.document import Bullets, Heading
from oodbench.report.content.text import with_interval
from oodbench.report.writers import markdown

_THRESHOLD_AFTER_UPDATE = {
    "kept": "set the threshold on the bundle's held-out images",
    "given": "set the threshold on new good images that were given for that",
    "unchanged": "kept the threshold. It could only lower scores, so false alarms have not risen, but misses may have",
    "new": "set the threshold on some of those images. If they were false alarms, bad parts now pass: export again",
}


def render(manifest: Mapping[str, Any]) -> str:
    title = f"{manifest['name']}, from {manifest['run']['name']}"
    return markdown.write([Heading(title, 1), Bullets(list(lines(manifest)))])


def lines(manifest: Mapping[str, Any]) -> Iterator[str]:
    threshold, run, tested = manifest["threshold"], manifest["run"], manifest["tested"]
    yield f"A score above {threshold['value']} is bad. The threshold was set for {_aim(threshold)}."
    is_promised = threshold["rule"] == "false_alarm"
    if _test_set_contradicts(manifest):
        yield "That aim is missed: the test set has clearly more false alarms, so the holdout is unlike new data."
        yield from _rates("Expected false alarms, from the test set", tested, "false_alarm")
        yield from _rates("False alarms on data like the holdout", threshold, "false_alarm", is_promised)
    else:
        yield from _rates("Expected false alarms", threshold, "false_alarm", is_promised)
    measured = promised_misses(manifest)
    if measured["miss"]:
        yield from _rates("Expected misses", measured, "miss", threshold["rule"] == "recall")
    elif manifest.get("updates"):
        yield "Expected misses: unknown since the update. `oodbench evaluate` measures them."
    else:
        yield "Expected misses: unknown, since there are no real bad samples to measure them on."
    if tested and not _test_set_contradicts(manifest):
        yield from _rates("False alarms on the test set", tested, "false_alarm")
    if threshold.get("review"):
        yield from _review(threshold)
    if _has_several_images(threshold, "false_alarm") or _has_several_images(measured, "miss"):
        yield "A part counts as flagged if any of its images is."
        if threshold["per"] == "image" and threshold["target"]:
            yield "The target is for images. --per part holds it for parts."
    yield f"AUROC in the run: {with_interval(run['auroc'])}, on {run['measured_on']}."
    how = "as in the run"
    if manifest["refitted"] and threshold.get("leave_one_out"):
        how = "again on all the data"
    elif manifest["refitted"] and manifest.get("updates"):
        how = "again after the run"
    elif manifest["refitted"]:
        how = "again on all but a calibration part of whole groups"
    yield f"It was fitted {how}, with {manifest['trained_on']:,} good samples."
    for update in manifest.get("updates", ()):
        added = f"{update['good']:,} good and {update['bad']:,} bad images"
        yield f"A later update added {added}, and {_THRESHOLD_AFTER_UPDATE[update['threshold_from']]}."
    yield _frame_check(manifest.get("frame_check"))
    if manifest.get("kept_images"):
        yield f"It holds {manifest['kept_images']:,} pictures of held-out parts, for `update`."
    if onnx := manifest.get("onnx"):
        whose = "Its own scores" if onnx["sets_threshold"] else "The bundle's scores"
        yield (
            f"On {onnx['compared']:,} images, this file's scores were within {onnx['largest_difference']:.2g} of the "
            f"bundle's. {whose} set the threshold."
        )
    for warning in manifest["warnings"]:
        yield f"At export: {warning}" if manifest.get("updates") else warning
    yield "Intervals are 95%. The rates hold for parts, light and optics like those of the run."


def _test_set_contradicts(manifest: Mapping[str, Any]) -> bool:
    """Returns whether the test set's false alarms lie clearly above those that the held-out parts predict."""
    measured = (manifest["tested"] or {}).get("false_alarm")
    return bool(measured and measured["low"] > manifest["threshold"]["false_alarm"]["high"])


def promised_misses(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the rates whose `miss` the card states: the test set's, unless bad samples set the threshold."""
    threshold, tested = manifest["threshold"], manifest["tested"]
    return threshold if threshold["rule"] == "recall" or not tested else tested


def _review(threshold: Mapping[str, Any]) -> Iterator[str]:
    band, unit = threshold["review"], "parts" if threshold["per"] == "part" else "samples"
    yield f"A score above {band['value']}, up to the threshold, is for review."
    yield f"Good {unit} sent to review: {_rate(band['good'], f'good {unit}', False)}"
    if band["bad"]:
        yield f"Bad {unit} sent to review, which the misses include: {_rate(band['bad'], f'bad {unit}', False)}"
        yield f"Bad {unit} that still pass as good: {_rate(band['passed'], f'bad {unit}', False)}"


def _frame_check(limits: Mapping[str, Any] | None) -> str:
    if not limits:
        return "It has no frame check: a blank or blurred frame is scored like any other."
    text = "A frame that is blank, far too dark or bright, blurred or of other proportions gets the verdict error."
    if limits["tried"]:
        text += f" That befell {limits['refused']:,} of {limits['tried']:,} held-out good frames."
    return text


def _aim(threshold: Mapping[str, Any]) -> str:
    if threshold["rule"] == "youden":
        aim = "the largest Youden's J"
    elif threshold["rule"] == "recall":
        aim = f"a recall of {100 * threshold['target']:g}%"
    else:
        aim = f"{100 * threshold['target']:g}% false alarms"
    if _has_several_images(threshold, "false_alarm") or _has_several_images(threshold, "miss"):
        return f"{aim} per {threshold['per']}"
    return aim


def _has_several_images(rates: Mapping[str, Any], name: str) -> bool:
    """Returns whether this rate differs between images and parts. Older bundles have only that of images."""
    return bool("per_part" in rates and rates[name] and rates[name]["parts"] < rates[name]["samples"])


def _rates(title: str, rates: Mapping[str, Any], name: str, promised: bool = False) -> Iterator[str]:
    kind = "good" if name == "false_alarm" else "bad"
    if _has_several_images(rates, name):
        yield f"{title}, per image: {_rate(rates[name], f'{kind} samples', promised)}"
        yield f"{title}, per part: {_rate(rates['per_part'][name], f'{kind} parts', promised)}"
    else:
        yield f"{title}: {_rate(rates[name], f'{kind} samples', promised)}"


def _rate(rate: Mapping[str, Any], counted: str, promised: bool) -> str:
    basis = f"{rate['samples']:,} held-out {counted}"
    if rate["parts"] < rate["samples"]:
        basis += f" of {rate['parts']:,} parts"
    if not rate["events"] and not promised:
        return f"none among {basis}, so up to {rate['high']:.0%} (one-sided)."
    return f"{rate['value']:.1%} ({rate['low']:.1%} to {rate['high']:.1%}), from {basis}."
