"""What the figures share: their styles for a screen and for a paper, their panels, titles and legends."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.colours import PALETTE

GREY = "#777777"
MARKERS = "os^Dv<>PX*ph"
SCREEN_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=(*PALETTE, "#8c564b", "#7f7f7f", "#9467bd", "#bcbd22")),
    "legend.frameon": False,
    "text.parse_math": False,
}
PAPER_STYLE: Any = SCREEN_STYLE | {"font.size": 7, "axes.titlesize": 7, "lines.markersize": 3.5, "pdf.fonttype": 42}

_PAPER_WIDTH = 3.25  # inches, of a column in a two-column paper
_PAPER_SCALE = 0.55  # of a panel's height on a screen
_POINTS_PER_INCH = 72
# A legend's sizes, in multiples of the font size.
_KEY_WIDTH = 5
_LETTER_WIDTH = 0.6
_LINE_HEIGHT = 1.5


class Chart(NamedTuple):
    """A figure with the name of its file and its caption."""

    name: str
    caption: str
    figure: Figure


def panels(count: int, height: float, paper: bool = False) -> tuple[Figure, list[Axes]]:
    """Returns a figure with a grid of panels. `height` is that of a panel on a screen, in inches."""
    columns = min(count, 2 if count == 4 or paper else 3)
    rows = math.ceil(count / columns)
    on_paper = (_PAPER_WIDTH, _PAPER_SCALE * height * rows + 0.2)
    on_screen = (max(6, 3 * columns), height * rows + 0.6)
    figure = Figure(figsize=on_paper if paper else on_screen, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Puts a legend below the panels, in up to three columns. The figure grows by its height."""
    em = matplotlib.rcParams["font.size"] / _POINTS_PER_INCH
    width = figure.get_figwidth() / em
    labels = [textwrap.fill(label, int((width - _KEY_WIDTH) / _LETTER_WIDTH)) for label in labels]
    column_width = _KEY_WIDTH + _LETTER_WIDTH * max(map(len, labels))
    columns = max(1, min(3, int(width / column_width)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * em * lines)


def panel_title(name: str, paper: bool) -> str:
    """Breaks a long name into lines, first of all before its swept parameters."""
    width = 24 if paper else 40
    pieces = re.split(r"(?=\[)", name, maxsplit=1) if len(name) > width else [name]
    return "\n".join(textwrap.fill(piece, width) for piece in pieces if piece)


def side_labels(run: RunResults) -> tuple[str, str]:
    """Returns the words for the two labels, short enough for an axis."""
    return run.sides if run.parts else ("ID", "OOD")


def ranking_label(run: RunResults) -> str:
    unit = " %" if run.in_percent else ""
    return f"{run.ranking_title}{unit} (95% interval)" if run.is_tested else f"{run.ranking_title}{unit}"


def ranking_bars(run: RunResults, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values that rank these rows, in their unit, and how far their intervals reach below and above."""
    results = [run.main(name) for name in names]
    scale = 100 if run.in_percent else 1
    values = scale * np.array([result["value"] for result in results])
    ends = scale * np.array([(result["ci_low"], result["ci_high"]) for result in results])
    return values, np.nan_to_num(np.abs(ends.T - values))
