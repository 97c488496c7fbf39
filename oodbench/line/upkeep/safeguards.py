"""Keeps `update` from teaching a bundle a defect, and measures what an update does to known bad parts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from oodbench import progress
from oodbench.data.samples import Samples, variants_of
from oodbench.errors import InputError
from oodbench.line.bundle import held_out
from oodbench.line.bundle.record import BundleRecord, KnownBadRecord
from oodbench.line.judging.bundle import Bundle
from oodbench.line.upkeep.flagging import are_flagged
from oodbench.line.upkeep.new_images import NewImages
from oodbench.stats.standing_out import highest_ordinary

if TYPE_CHECKING:  # `serve` imports this module, and with an ONNX file does without torch
    from oodbench.engine.fitted import Fitted
    from oodbench.engine.inference import Scored

FAR_BEYOND = 2  # the highest good score, by so many times its distance from the median one
SHOWN_IMAGES = 10  # in a refusal


@dataclass(frozen=True)
class Suspect:
    """An image that is given as good, and looks bad."""

    name: str
    score: float
    reason: str


class LooksBad(InputError):
    """The refusal of images that are given as good, which a person may overrule."""

    def __init__(self, message: str, suspects: Sequence[Suspect] = ()) -> None:
        super().__init__(message)
        self.suspects = suspects


def find_suspects(old: Bundle, new: NewImages) -> list[Suspect]:
    """Returns the new good images that look like the known defects or score far beyond all good parts, the worst first.

    Images for calibration are held only to the second limit. They come unpicked, so some do score like defects. Any
    image that is unlike its variant is returned too, since another product would pass under that name from then on.
    """
    suspects: list[Suspect] = []
    for samples, may_be_like_defects in ((new.good, False), (new.calibration, True)):
        scored = old.fitted.score(samples, "new")
        scores = scored.scores
        variants = variants_of(samples)
        suspects += _unlike_their_variants(old, samples, scores)
        for variant in np.unique(variants).tolist():
            is_own = variants == variant
            suspects += _suspects_of_a_variant(old, variant, samples.ids[is_own], scores[is_own], may_be_like_defects)
        if not may_be_like_defects:
            suspects += _resembling_a_defect(samples, scored)
    once_each = {suspect.name: suspect for suspect in suspects}
    return sorted(once_each.values(), key=lambda suspect: -suspect.score)


def _unlike_their_variants(old: Bundle, samples: Samples, scores: np.ndarray) -> Iterator[Suspect]:
    if not old.decoder.variants or not len(samples):
        return
    variants = variants_of(samples)
    for index in np.flatnonzero(old.decoder.variants.recogniser.are_unlike_their_variants(samples)):
        reason = f"and does not look like the variant {variants[index]}"
        yield Suspect(str(samples.ids[index]), float(scores[index]), reason)


def _resembling_a_defect(samples: Samples, scored: Scored) -> Iterator[Suspect]:
    for index, kind in enumerate(scored.resembles):
        if kind:
            yield Suspect(str(samples.ids[index]), float(scored.scores[index]), f"and resembles the defect {kind}")


def _suspects_of_a_variant(
    old: Bundle, variant: str, names: np.ndarray, scores: np.ndarray, may_be_like_defects: bool
) -> Iterator[Suspect]:
    threshold = old.record.threshold_values[variant]
    good, _ = held_out.read_scores(old.folder, variant)
    highest_held_out = highest_ordinary(good) if old.record.threshold.robust else float(good[-1])
    highest_good = max(highest_held_out, threshold)
    far = highest_good + FAR_BEYOND * (highest_good - float(np.median(good)))
    defects = held_out.read_defect_scores(old.folder, variant)
    caught = defects[defects > threshold]
    like_defects = math.inf
    if len(caught) and not may_be_like_defects:
        like_defects = max(float(np.median(caught)), highest_good)
    for name, score in zip(names, scores.tolist(), strict=True):
        if score > like_defects:
            yield Suspect(str(name), score, f"like the known defects, whose median is {np.median(caught):.4g}")
        elif score > far:
            yield Suspect(str(name), score, f"far beyond the good parts' highest, {highest_held_out:.4g}")


def refuse_suspects(suspects: list[Suspect]) -> None:
    """Raises an error that names them, if there are any."""
    if not suspects:
        return
    lines = [f"  {one.name} scores {one.score:.4g}, {one.reason}" for one in suspects[:SHOWN_IMAGES]]
    if len(suspects) > SHOWN_IMAGES:
        lines.append(f"  and {len(suspects) - SHOWN_IMAGES:,} more")
    advice = (
        "If one is bad, parts like it would pass from now on. Look at them, and take out any that is bad. If all are "
        "good, repeat the command with --confirm (`confirm=True`). Nothing was written."
    )
    raise LooksBad("\n".join(["These images are given as good, but look bad:", *lines, advice]), suspects)


class KnownBad:
    """Bad images that an update does not learn from, and which of them the old bundle flags."""

    def __init__(self, old: Bundle, sets: list[Samples]) -> None:
        """Scores them at once, since learning may change the old fit."""
        self._sets = [samples for samples in sets if len(samples)]
        self._was_flagged = self._flagged_by(old.fitted, old.record)

    def effect_of(self, fitted: Fitted, record: BundleRecord) -> KnownBadRecord | None:
        """Counts those that the new fit flags, and warns of any that now pass. Returns None if there are no images."""
        if not self._sets:
            return None
        is_flagged = self._flagged_by(fitted, record)
        is_lost = self._was_flagged & ~is_flagged
        if is_lost.any():
            names = np.concatenate([samples.ids for samples in self._sets])
            progress.warn(f"{is_lost.sum():,} known bad images are no longer flagged, such as {names[is_lost][0]}.")
        return KnownBadRecord(
            images=len(is_flagged),
            flagged_before=int(self._was_flagged.sum()),
            flagged_after=int(is_flagged.sum()),
            lost=int(is_lost.sum()),
        )

    def _flagged_by(self, fitted: Fitted, record: BundleRecord) -> np.ndarray:
        return np.array([flag for samples in self._sets for flag in are_flagged(fitted, record, samples, "known bad")])
