"""What a bundle says about one sample, and which of that goes into a table."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oodbench.line.judging.defect_boxes import Box

VERDICTS = ("good", "review", "bad", "error")
COLUMNS = ("file", "score", "p_value", "verdict", "error")
EXTRA_COLUMNS = ("warning", "boxes")  # added on request
# These come after all the others. A new one goes last, and into the log.
LAST_COLUMNS = ("id", "time", "model", "resembles", "variant", "threshold")
CLASSIFIER_COLUMNS = ("prediction", "logits")  # these follow, if the bundle guards a classifier


@dataclass
class Verdict:
    """What a bundle says about one image, or about one feature of it. `Bundle.stream` yields these.

    Attributes:
        file: The image's path, or else its `Part.name` or its position among those that were given.
        score: Higher is more anomalous. NaN if there is none.
        p_value: About the share of good calibration samples that score as high.
        verdict: `good`, `review`, `bad` or `error`. Let only `good` pass.
        error: Why the verdict is `error`.
        feature: The feature that was judged, if the data had features.
        pixels: The sample as the detector saw it: C×H×W for an image. None if it could not be decoded.
        heat: The H×W heat map over `pixels`, if the detector gives one.
        original_heat: The heat map over the upright original image.
        warning: Set while the latest scores are unlike those of the calibration.
        boxes: For `bad` and `review`, the hot areas, the hottest first. Each is left, top, right and bottom in the
            upright original's pixels.
        missed: Whether the error is that the locator missed what it should find, or the frame is unlike its variant.
        id: The part's serial number, if `Part.id` or a table's column `id` gave one, and otherwise `file`.
        time: When it was judged, in UTC, such as `2026-03-01T14:05:09.120Z`.
        model: The hash of the bundle that judged it. Every export and every update has its own.
        resembles: For `bad` and `review`, the known kind of defect that it looks like. Empty if it is like none, or the
            detector knows no kinds.
        variant: The product that it was judged as, named or recognised. Empty if the bundle has no variants.
        threshold: The one that its score was held to. NaN if there is none.
        prediction: If the bundle guards a classifier, the name of the class with the highest logit, or else its number.
            Trust it only if the verdict is `good`.
        logits: That classifier's, from the same pass as the score.

    Example:
        >>> oodbench.Verdict("part.png").verdict  # until it has a score, so that nothing passes by default
        'error'
    """

    file: str
    score: float = math.nan
    p_value: float = math.nan
    verdict: str = "error"
    error: str = ""
    feature: str = ""
    pixels: np.ndarray | None = field(default=None, repr=False)
    heat: np.ndarray | None = field(default=None, repr=False)
    original_heat: np.ndarray | None = field(default=None, repr=False)
    warning: str = ""
    boxes: list[Box] = field(default_factory=list)
    missed: bool = False
    id: str = ""
    time: str = ""
    model: str = ""
    resembles: str = ""
    variant: str = ""
    threshold: float = math.nan
    prediction: str = ""
    logits: list[float] = field(default_factory=list, repr=False)


def as_row(verdict: Verdict, columns: Sequence[str]) -> list[Any]:
    """Returns the verdict's cells in a table with these columns."""
    return [getattr(verdict, name) for name in columns]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Returns the verdict that stands for an image with several features: an error, or else the highest score's."""
    return max(verdicts, key=lambda verdict: math.inf if verdict.error else verdict.score)
