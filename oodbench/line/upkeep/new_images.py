"""The images that `update` is given: checked, decoded, and without those that the bundle knows."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oodbench import progress
from oodbench.data.decoding import in_memory
from oodbench.data.labels import words
from oodbench.data.labels.annotations.labelling import contrary_annotation
from oodbench.data.samples import KnownDefects, Samples
from oodbench.data.sources.tables import normalise
from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.inputs import Part, as_items, is_path
from oodbench.line.upkeep.calibration_parts import grouped_by_part, other_view_of_learnt_part
from oodbench.line.upkeep.flagging import are_flagged
from oodbench.line.upkeep.given_labels import contrary_labels

SHOWN_LABELS = 6  # in a refusal
_TAKE_ANOTHER_BATCH = "Calibrate on another batch, from which nothing was picked."


class Role(NamedTuple):
    """What some images are given for: the option that names them, and the label that they are taken to have."""

    option: str
    label: str


GOOD = Role("--good", "good")
BAD = Role("--bad", "bad")
KNOWN_BAD = Role("--known-bad", "bad")
CALIBRATION = Role("--calibrate-on", "good")


@dataclass(frozen=True)
class NewImages:
    """The samples of each role that are new to the bundle, each once."""

    good: Samples
    bad: Samples
    calibration: Samples  # with a group for each part
    known_bad: Samples  # only measured, so the bundle may know them
    given: list[Part]  # all the images as they were given, not yet decoded

    @property
    def hashes(self) -> np.ndarray:
        """The hashes of the samples that the new bundle depends on."""
        return np.concatenate([self.good.hashes, self.bad.hashes, self.calibration.hashes])

    @property
    def names_by_role(self) -> dict[str, list[str]]:
        """The names of those samples, as a bundle lists them."""
        roles = {"good": self.good, "bad": self.bad, "held-out good": self.calibration}
        return {role: samples.ids.tolist() for role, samples in roles.items()}


def read_new_images(bundle: Bundle, good: Any, bad: Any, calibrate_on: Any, known_bad: Any) -> NewImages:
    """Reads the arguments of `update` that have these names. Raises an error if any image is unfit for its role."""
    arguments = {GOOD: good, BAD: bad, KNOWN_BAD: known_bad, CALIBRATION: calibrate_on}
    items = {role: list(as_items(argument, bundle.record)) for role, argument in arguments.items()}
    parts = {role: _parts_of(bundle, items[role], role) for role in arguments}
    _refuse_unnamed_variants(bundle, parts[CALIBRATION])
    samples = {role: decode_all(bundle, parts[role], role) for role in arguments}
    _refuse_two_roles(samples)
    _refuse_calibration_on_learnt_parts(bundle, items, samples)
    _refuse_calibration_on_earlier_batch(bundle, samples[CALIBRATION])
    samples[BAD] = _with_kinds(samples[BAD], items[BAD], bundle.variants)
    _refuse_bad_that_was_learnt(bundle, samples[BAD])
    new = {role: _unseen(samples[role], bundle.seen, role) for role in (GOOD, BAD, CALIBRATION)}
    if not any(map(len, new.values())):
        raise InputError("The bundle was fitted or calibrated on all of these images already.")
    if bundle.seen is None:
        progress.warn("This bundle does not record its images. The threshold holds only if all these are new to it.")
    calibration = grouped_by_part(bundle, items[CALIBRATION], new[CALIBRATION])
    given = [*parts[GOOD], *parts[BAD], *parts[CALIBRATION]]
    return NewImages(new[GOOD], new[BAD], calibration, samples[KNOWN_BAD], given)


def decode_all(bundle: Bundle, parts: Sequence[Part], role: Role = GOOD) -> Samples:
    """Returns the parts' samples. An image that cannot be judged raises an error, since a fault must not be learnt.

    So does one that looks like no variant, unless it is only known to be bad, and nothing is learnt from it.
    """
    decoded = list(itertools.chain.from_iterable(map(bundle.decoder.decode, parts)))
    for sample in decoded:
        cause = sample.frame_fault or sample.verdict.error
        if not cause and not sample.verdict.variant and role != KNOWN_BAD:
            cause = sample.doubt
        if cause:
            file = sample.verdict.file
            raise InputError(f"{file} cannot serve as a {role.label} image: {cause}. Nothing was written.")
    return bundle.decoder.as_samples(decoded) if decoded else no_samples(bundle)


def no_samples(bundle: Bundle) -> Samples:
    """Returns an empty set of the bundle's kind of sample."""
    inputs = bundle.record.input
    nothing = np.empty((0, *inputs.stored_shape), inputs.sample_kind.dtype)
    return in_memory(nothing, [], kind=inputs.sample_kind)


def _parts_of(bundle: Bundle, items: list[Any], role: Role) -> list[Part]:
    """Returns the images of one role. A folder or table whose own labels say otherwise is refused."""
    parts = list(bundle.parts(items))
    paths = [Path(item).expanduser() for item in items if is_path(item, bundle.record.input.sample_kind)]
    for path in paths:
        labels = contrary_labels(path, role.label, bundle.decoder.table, bundle.variants)
        if labels:
            shown = ", ".join(sorted(labels)[:SHOWN_LABELS])
            raise InputError(
                f"{role.option} {path}: it has the labels {shown}, and all of its images would be taken for "
                f"{role.label}. Name the {role.label} files or subfolders themselves."
            )
    _refuse_contrary_annotations(bundle, parts, role)
    return parts


def _refuse_contrary_annotations(bundle: Bundle, parts: Sequence[Part], role: Role) -> None:
    settings = bundle.decoder.table
    if settings.annotations == "none" or settings.feature or settings.box or bundle.decoder.locator:
        return  # annotations may then locate features
    files = [part.image for part in parts if isinstance(part.image, Path)]
    reason = contrary_annotation(files, role.label, settings.good)
    if reason:
        raise InputError(f"{role.option}: {reason}. Name only the {role.label} images, or correct the annotation.")


def _refuse_unnamed_variants(bundle: Bundle, calibration: Sequence[Part]) -> None:
    """A frame that resembles several variants is taken for the one with the lowest threshold, and would raise it."""
    unnamed = [part.name for part in calibration if part.variant in (None, "")]
    if bundle.variants and unnamed:
        raise InputError(
            f"--calibrate-on: nothing names the variant of {unnamed[0]}, so it might set another one's threshold. Give "
            f"a folder with a subfolder for each variant, such as {bundle.variants[0]}, or a table with the column "
            "'variant'."
        )


def _with_kinds(bad: Samples, items: Sequence[Any], variants: Sequence[str]) -> Samples:
    """Takes the subfolder of a given folder for its images' kind of defect, unless it says bad or names a variant."""
    folders = [Path(item).expanduser() for item in items if isinstance(item, str | Path)]
    kinds = []
    for name in bad.ids.tolist():
        subfolder = Path(name).parent
        is_below_given = any(folder in subfolder.parents for folder in folders)
        is_no_kind = words.meaning(normalise(subfolder.name)) or normalise(subfolder.name) in variants
        kinds.append(subfolder.name if is_below_given and not is_no_kind else "")
    return dataclasses.replace(bad, defects=KnownDefects(np.array(kinds, str)))


def _refuse_two_roles(samples: dict[Role, Samples]) -> None:
    for one, other in itertools.combinations(samples, 2):
        in_both = samples[one].ids[np.isin(samples[one].hashes, samples[other].hashes)]
        if len(in_both):
            remedy = "Choose one."
            if other == CALIBRATION:
                remedy = _TAKE_ANOTHER_BATCH
            raise InputError(f"{in_both[0]} is given with both {one.option} and {other.option}. {remedy}")


def _refuse_calibration_on_learnt_parts(
    bundle: Bundle, items: dict[Role, list[Any]], samples: dict[Role, Samples]
) -> None:
    """Once one view of a part is learnt, its others score lower than new parts do."""
    given = [*items[GOOD], *items[BAD], *items[CALIBRATION]]
    learnt = [*samples[GOOD].ids.tolist(), *samples[BAD].ids.tolist()]
    views = other_view_of_learnt_part(bundle, given, learnt, samples[CALIBRATION].ids.tolist())
    if views:
        learnt_view, other_view = views
        raise InputError(
            f"--calibrate-on: {other_view} shows the same part as {learnt_view}, which would be learnt from. "
            f"{_TAKE_ANOTHER_BATCH}"
        )


def _refuse_calibration_on_earlier_batch(bundle: Bundle, calibration: Samples) -> None:
    """An update may have learnt a batch's false alarms. Its other images would set too low a threshold."""
    if bundle.seen is None or not bundle.record.has_learnt_since_export:
        return
    known = calibration.ids[np.isin(calibration.hashes, bundle.seen)]
    if len(known):
        raise InputError(
            f"--calibrate-on: the bundle knows {known[0]}, so an earlier update may have learnt the false alarms among "
            f"these images. {_TAKE_ANOTHER_BATCH}"
        )


def _refuse_bad_that_was_learnt(bundle: Bundle, bad: Samples) -> None:
    """Refuses a bad image that the bundle knows and passes. Leaving it out would only seem to correct that."""
    if bundle.seen is None:
        return
    known = bad[np.isin(bad.hashes, bundle.seen)]
    if not len(known):
        return
    passes = ~are_flagged(bundle.fitted, bundle.record, known, "known bad")
    if passes.any():
        raise InputError(
            f"--bad: the bundle was fitted or calibrated on {known.ids[passes][0]}, and passes it. An update cannot "
            "undo that. Go back to a bundle from before it was given as good, or correct its label, and run and export "
            "again. Nothing was written."
        )


def _unseen(samples: Samples, seen: np.ndarray | None, role: Role) -> Samples:
    """Returns each sample once, without those that the bundle has been fitted or calibrated on."""
    _, first_of_each = np.unique(samples.hashes, return_index=True)
    distinct = samples[np.sort(first_of_each)]
    if seen is None:
        return distinct
    is_seen = np.isin(distinct.hashes, seen)
    if is_seen.any():
        progress.warn(
            f"{role.option}: {is_seen.sum():,} are left out, such as {distinct.ids[is_seen][0]}, since the bundle "
            "was fitted or calibrated on them."
        )
    return distinct[~is_seen]
