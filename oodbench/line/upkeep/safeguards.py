"""Keeps `update` from teaching a bundle a defect, and measures what an update does to known bad parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oodbench import progress
from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError
from oodbench.line.bundle import held_out
from oodbench.line.bundle.record import KnownBadRecord
from oodbench.line.judging.bundle import Bundle
from oodbench.line.upkeep.new_images import NewImages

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
    """Returns the new good images that score like the known defects or far beyond all good parts, the worst first.

    Images for calibration are held only to the second limit. They come unpicked, so some do score like defects.
    """
    good, _ = held_out.read_scores(old.folder)
    highest_good = max(float(good[-1]), old.threshold)
    far = highest_good + FAR_BEYOND * (highest_good - float(np.median(good)))
    defects = held_out.read_defect_scores(old.folder)
    caught = defects[defects > old.threshold]
    like_defects = max(float(np.median(caught)), highest_good) if len(caught) else math.inf

    suspects = []
    for samples, limit in ((new.good, like_defects), (new.calibration, math.inf)):
        for name, score in zip(samples.ids, old.fitted.score(samples, "new").scores.tolist(), strict=True):
            if score > limit:
                reason = f"like the known defects, whose median is {np.median(caught):.4g}"
                suspects.append(Suspect(str(name), score, reason))
            elif score > far:
                suspects.append(Suspect(str(name), score, f"far beyond the good parts' highest, {good[-1]:.4g}"))
    return sorted(suspects, key=lambda suspect: -suspect.score)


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
        self._was_flagged = self._flagged_by(old.fitted, old.threshold)

    def effect_of(self, fitted: Fitted, threshold: float) -> KnownBadRecord | None:
        """Counts those that the new fit flags, and warns of any that now pass. Returns None if there are no images."""
        if not self._sets:
            return None
        is_flagged = self._flagged_by(fitted, threshold)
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

    def _flagged_by(self, fitted: Fitted, threshold: float) -> np.ndarray:
        scores = [score for samples in self._sets for score in fitted.score(samples, "known bad").scores]
        return np.array(scores) > threshold
