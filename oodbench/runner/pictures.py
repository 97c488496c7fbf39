"""Keeps small pictures of the test samples in a run directory, for the gallery of report.html."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oodbench.data.framing import IGNORED
from oodbench.data.splits import Fold
from oodbench.report import thumbnails
from oodbench.runner.heatmaps import heat_range
from oodbench.stats.estimates import ID_SET
from oodbench.stats.score_matrix import SAMPLE_KEY, ScoreMatrix, worst_first

MAX_PICTURES = 2000
MAX_BYTES = 4_000_000
FEW = 400  # samples, up to which the pictures are larger
SIDE, LARGER_SIDE = 224, 384


def choose_pictures(scores: pd.DataFrame, folds: Sequence[Fold]) -> pd.DataFrame:
    """Returns the image and the mask's outline of as many samples as there is room for, the worst mistakes first.

    `row` is a sample's position in its fold's set.
    """
    matrix = ScoreMatrix.of(scores, list(scores["detector"].unique()))
    samples = matrix.samples[SAMPLE_KEY].assign(row=matrix.samples.groupby(["fold", "set"]).cumcount())
    wanted = samples.iloc[worst_first(matrix)[:MAX_PICTURES]]
    side = LARGER_SIDE if len(samples) <= FEW else SIDE
    images: list[bytes] = []
    masks, size = [], 0
    for sample in wanted.itertuples():
        test, one = folds[sample.fold].tests[sample.set], slice(sample.row, sample.row + 1)
        pixels = test.samples[one].read()[0]
        images.append(thumbnails.image(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0), side))
        masks.append(thumbnails.outline(test.masks[one].read()[0, 0] > IGNORED, side) if test.masks else b"")
        size += len(images[-1]) + len(masks[-1])
        if size > MAX_BYTES:
            break
    return wanted.head(len(images)).assign(image=images, mask=masks)


def heat_maps_of(pictures: pd.DataFrame, arrays: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Returns one cell's heat maps for these pictures of its fold. All its sets share one range of colours."""
    maps = {name.removeprefix("maps/"): values for name, values in arrays.items() if name.startswith("maps/")}
    limits = heat_range(maps[ID_SET])
    shown = pictures[pictures["set"].isin(maps)]
    heat = [thumbnails.heat(np.interp(maps[one.set][one.row], limits, (0, 255))) for one in shown.itertuples()]
    return shown[SAMPLE_KEY].assign(heat=heat)
