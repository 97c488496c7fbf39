"""Keeps small pictures of the test samples in a run directory, for the gallery of report.html."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oodbench.data.folds.splits import Fold
from oodbench.data.images.framing import IGNORED
from oodbench.report.page import thumbnails
from oodbench.run_directory.store import RunStore
from oodbench.runs.planning.plan import Cell, Plan
from oodbench.runs.publishing.gallery import heat_range
from oodbench.set_names import ID_SET
from oodbench.stats.score_matrix import SAMPLE_KEY, ScoreMatrix, worst_first

MAX_PICTURES = 2000
MAX_BYTES = 4_000_000
FEW = 400  # samples, up to which the pictures are larger
SIDE, LARGER_SIDE = 224, 384
_BATCH, _BATCH_BYTES = 128, 32_000_000  # how many decoded samples are held at once


def write_pictures(
    store: RunStore, plan: Plan, scores: pd.DataFrame, with_maps: Sequence[Cell], target: RunStore
) -> None:
    """Writes pictures.parquet and heat_maps.parquet into `target`.

    The choice of samples needs every row's scores, so the cells with heat maps are then read again, one at a time.
    """
    pictures, heat_maps = _choose_pictures(scores, plan.folds), []
    for cell in with_maps:
        of_its_fold = pictures[pictures["fold"] == cell.fold]
        if len(of_its_fold) and (content := store.read_cell(cell.key)):
            heat_maps.append(_heat_maps(of_its_fold, content[0]).assign(detector=cell.row.name))
    target.write_table("pictures", pictures.drop(columns="row"))
    if heat_maps:
        target.write_table("heat_maps", pd.concat(heat_maps, ignore_index=True))


def _choose_pictures(scores: pd.DataFrame, folds: Sequence[Fold]) -> pd.DataFrame:
    """Returns the image and the mask's outline of as many samples as there is room for, the worst mistakes first.

    `row` is a sample's position in its fold's set.
    """
    matrix = ScoreMatrix.of(scores, list(scores["detector"].unique()))
    samples = matrix.samples[SAMPLE_KEY].assign(row=matrix.samples.groupby(["fold", "set"]).cumcount())
    wanted = samples.iloc[worst_first(matrix)[:MAX_PICTURES]].reset_index(drop=True)
    side = LARGER_SIDE if len(samples) <= FEW else SIDE
    step = min(_BATCH, math.ceil(_BATCH_BYTES / math.prod(folds[0].tests[ID_SET].samples.shape)))
    images: dict[int, bytes] = {}
    masks: dict[int, bytes] = {}
    for start in range(0, len(wanted), step):
        for (fold, name), some in wanted[start : start + step].groupby(["fold", "set"]):
            test, rows = folds[fold].tests[name], some["row"].to_numpy()
            for place, pixels in zip(some.index, test.samples[rows].read(), strict=True):
                images[place] = thumbnails.image(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0), side)
            if test.masks:
                for place, levels in zip(some.index, test.masks[rows].read(), strict=True):
                    masks[place] = thumbnails.outline(levels[0] > IGNORED, side)
        if sum(map(len, [*images.values(), *masks.values()])) > MAX_BYTES:
            break
    places = range(len(images))
    return wanted.head(len(images)).assign(image=[images[p] for p in places], mask=[masks.get(p, b"") for p in places])


def _heat_maps(pictures: pd.DataFrame, arrays: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Returns one cell's heat maps for these pictures of its fold. All its sets share one range of colours."""
    maps = {name.removeprefix("maps/"): values for name, values in arrays.items() if name.startswith("maps/")}
    limits = heat_range(maps[ID_SET])
    shown = pictures[pictures["set"].isin(list(maps))]
    heat = [thumbnails.heat(np.interp(maps[one.set][one.row], limits, (0, 255))) for one in shown.itertuples()]
    return shown[SAMPLE_KEY].assign(heat=heat)
