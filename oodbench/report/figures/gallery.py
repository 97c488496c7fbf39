"""A detector's worst mistakes on parts, with their heat maps and masks."""

import io
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image


def draw_cases(name: str, rows: pd.DataFrame) -> Figure:
    has_heat = any(rows["heat"])
    figure = Figure(figsize=(9, 6.8 if has_heat else 3.8), layout="constrained")
    titles = {True: "bad parts with the lowest scores", False: "good parts with the highest scores"}
    for half, (is_bad, title) in zip(figure.subfigures(2, squeeze=False).flat, titles.items(), strict=True):
        half.suptitle(f"{name}: {title}")
        some = rows[rows["is_ood"] == is_bad]
        grid = half.subplots(2 if has_heat else 1, len(some), squeeze=False)
        for column, case in zip(grid.T, some.itertuples(), strict=True):
            _show(column, case)
    return figure


def _show(column: Any, case: Any) -> None:
    for axes in column:
        axes.imshow(_pixels(case.image), cmap="gray", vmin=0, vmax=255)
        axes.set_axis_off()
    column[0].set_title("\n".join(part[-24:] for part in PurePosixPath(case.sample).name.split("#", 1)), fontsize=7)
    if case.heat:
        column[1].imshow(_pixels(case.heat), cmap="inferno", vmin=0, vmax=255, alpha=0.65)
    if case.mask and _pixels(case.mask).any():
        column[-1].contour(_pixels(case.mask), [127], colors="cyan", linewidths=0.8)


def _pixels(png: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(png)))
