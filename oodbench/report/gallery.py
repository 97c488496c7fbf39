"""The figures of a cross-validation on parts."""

import io
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from oodbench.report.board import Board


def by_access(board: Board) -> tuple[str, str, Figure]:
    figure = Figure(figsize=(6.5, 1 + 0.3 * (len(board.ranked) + len(board.leagues))), layout="constrained")
    axes = figure.add_subplot()
    for title, names in board.leagues.items():
        value, low, high = (
            100 * np.array([board.main(n)[key] for n in names]) for key in ("value", "ci_low", "ci_high")
        )
        rows = [board.ranked.index(name) for name in names]
        axes.errorbar(value, rows, xerr=np.abs([value - low, high - value]), fmt="o", capsize=3, label=title)
    axes.axvline(50, linestyle=":", color="grey")
    axes.set_yticks(range(len(board.ranked)), board.ranked)
    axes.set(xlabel="AUROC % (95% interval)", ylim=(len(board.ranked) - 0.5, -0.5))
    figure.legend(loc="outside lower center")
    return "access", "AUROC by what each method had access to", figure


def galleries(board: Board, cases: pd.DataFrame | None) -> Iterator[tuple[str, str, Figure]]:
    """For the best row that has heat maps, or else the best row."""
    if cases is None or cases.empty:
        return
    name = max(
        set(cases.loc[cases["heat"] != b"", "detector"]) or set(cases["detector"]), key=lambda n: (board.auroc(n), n)
    )
    rows = cases[cases["detector"] == name]
    figure = Figure(figsize=(9, 6.8 if any(rows["heat"]) else 3.8), layout="constrained")
    titles = {True: "bad parts with the lowest scores", False: "good parts with the highest scores"}
    for half, (is_bad, title) in zip(figure.subfigures(2, squeeze=False).flat, titles.items(), strict=True):
        half.suptitle(f"{name}: {title}")
        some = rows[rows["is_ood"] == is_bad]
        grid = half.subplots(1 + any(rows["heat"]), len(some), squeeze=False)
        for column, case in zip(grid.T, some.itertuples(), strict=True):
            _show(column, case)
    yield (
        "gallery",
        f"The worst misses and false alarms of {name}" + ", with defects outlined" * any(rows["mask"]),
        figure,
    )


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
