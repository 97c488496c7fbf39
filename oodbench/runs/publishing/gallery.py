"""Keeps the worst mistakes of a detector as pictures."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from PIL import Image

from oodbench.data.folds.splits import Fold
from oodbench.data.images.framing import IGNORED
from oodbench.data.images.tiles import shrink
from oodbench.set_names import ID_SET

WORST = 6  # of each kind of mistake


def heat_range(maps: np.ndarray) -> tuple[float, float]:
    """Colours run from the median pixel of a fold's maps to the peak that 3% of them exceed."""
    return float(np.median(maps)), float(np.quantile(maps.max((1, 2)), 0.97))


def worst_cases(cells: Sequence[tuple[Fold, Mapping[str, np.ndarray]]]) -> pd.DataFrame:
    """Returns the lowest bad and highest good samples by rank within their fold, one for each group, as PNG bytes."""
    tables = []
    for number, (fold, arrays) in enumerate(cells):
        test, ranks = fold.tests[ID_SET], pd.Series(arrays[f"scores/{ID_SET}"]).rank(pct=True)
        columns = {"is_ood": test.is_ood, "group": test.samples.groups, "sample": test.samples.ids}
        tables.append(pd.DataFrame({"cell": number, "row": ranks.index, "rank": ranks, **columns}))
    ordered = pd.concat(tables, ignore_index=True).sort_values("rank", kind="stable")
    sides = ordered[ordered["is_ood"]], ordered[~ordered["is_ood"]][::-1]
    cases = []
    for case in pd.concat(side.drop_duplicates("group").head(WORST) for side in sides).itertuples():
        fold, arrays = cells[case.cell]
        test, one, heat = fold.tests[ID_SET], slice(case.row, case.row + 1), None
        if (maps := arrays.get(f"maps/{ID_SET}")) is not None:
            heat = np.interp(maps[case.row], heat_range(maps), (0, 255))
        pictures = {
            "image": test.samples[one].read()[0].transpose(1, 2, 0).squeeze(),
            "mask": 255 * (shrink(test.masks[one].read()[:, 0])[0] > IGNORED) if test.masks else None,
            "heat": heat,
        }
        height, width = shrink(np.zeros((1, *test.samples.shape[1:]), bool)).shape[1:]
        encoded = {name: _png(pixels, (width, height)) for name, pixels in pictures.items()}
        cases.append({"sample": case.sample, "is_ood": case.is_ood} | encoded)
    return pd.DataFrame(cases)


def _png(pixels: np.ndarray | None, size: tuple[int, int]) -> bytes:
    if pixels is None:
        return b""
    picture = Image.fromarray(pixels.astype(np.uint8))
    (picture if picture.size == size else picture.resize(size)).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()
