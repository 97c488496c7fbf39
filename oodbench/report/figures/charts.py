"""The figures of a leaderboard. Those drawn from per-sample scores show each row's first seed and fold."""

import itertools
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.rcsetup import cycler
from sklearn.metrics import roc_curve

from oodbench.files.atomic import atomic
from oodbench.protocol.schema import SHOTS
from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.colours import PALETTE, colours, leaders
from oodbench.report.figures.gallery import draw_cases
from oodbench.run_directory.store import RunStore
from oodbench.set_names import ID_SET
from oodbench.stats.levels import histogram_edges

MAX_ROWS = len(PALETTE)  # in one figure
COLUMN = 3.25  # inches; the width of a column in a two-column paper
_GREY = "#777777"
_SET_COLOURS = (*PALETTE, "#8c564b", "#7f7f7f", "#9467bd", "#bcbd22")
_MARKERS = "os^Dv<>"
_DASHES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=_SET_COLOURS),
    "legend.frameon": False,
    "text.parse_math": False,
}
_PAPER_STYLE: Any = _STYLE | {"font.size": 7, "axes.titlesize": 7, "lines.markersize": 3.5, "pdf.fonttype": 42}


class Drawn(NamedTuple):
    name: str  # of its file
    caption: str
    figure: Figure


def draw(board: RunResults, scores: pd.DataFrame, store: RunStore) -> dict[str, str]:
    """Writes the figures as PNG, and those for papers also as PDF. Returns each file's caption by its relative path."""
    if not board.ranked:
        return {}
    first = {}
    for name in leaders(board):
        seed = board.rows[name].cells[0].seed
        first[name] = scores[(scores["detector"] == name) & (scores["seed"] == seed) & (scores["fold"] == 0)]
    with matplotlib.rc_context(_STYLE):
        drawn = [*_shots(board), _roc(board, first), _histograms(board, first)]
        drawn += [*_confusion(board, list(first)), *_sweeps(board)]
        if board.parts:
            drawn = [by_access(board), *drawn, *galleries(board, store.read_table("gallery"))]
        written = _save(board, [*drawn, *_diagrams(board, store.read_table("diagrams"))], store, "png")
    with matplotlib.rc_context(_PAPER_STYLE):
        return written | _save(board, paper_figures(board, first), store, "pdf")


def paper_figures(board: RunResults, first: dict[str, pd.DataFrame]) -> list[Drawn]:
    """Returns the ROC curves, histograms and ablations at the width of a column."""
    drawn = [_roc(board, first, paper=True), _histograms(board, first, paper=True)]
    return [*drawn, *_shots(board, paper=True), *_sweeps(board, paper=True)]


def _save(board: RunResults, drawn: Sequence[Drawn], store: RunStore, suffix: str) -> dict[str, str]:
    metadata = {"Software": None} if suffix == "png" else {"Creator": None, "Producer": None, "CreationDate": None}
    for name, _, figure in drawn:
        if board.synthetic:
            figure.text(1, 1, "synthetic data", ha="right", va="bottom", color="grey", in_layout=True)
        with atomic(store.folder / "figures" / f"{name}.{suffix}") as partial:
            box = "tight" if board.synthetic else None
            figure.savefig(partial, dpi=100, bbox_inches=box, pad_inches=0.03, metadata=metadata)
    return {f"figures/{name}.{suffix}": caption for name, caption, _ in drawn}


def _panels(count: int, height: float = 2.7, paper: bool = False) -> tuple[Figure, Sequence[Any]]:
    """`height` is that of a panel on a screen, in inches."""
    columns = min(count, 2 if count == 4 or paper else 3)
    rows = math.ceil(count / columns)
    size = (COLUMN, 0.55 * height * rows + 0.2) if paper else (max(6, 3 * columns), height * rows + 0.6)
    figure = Figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Puts as many columns below the panels as fit. A paper's figure grows by the legend's height."""
    em = matplotlib.rcParams["font.size"] / 72  # inches
    labels = [textwrap.fill(label, int((figure.get_figwidth() / em - 5) / 0.6)) for label in labels]
    columns = max(1, min(3, int(figure.get_figwidth() / em / (4.8 + 0.56 * max(map(len, labels))))))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    if figure.get_figwidth() == COLUMN:
        lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
        figure.set_figheight(figure.get_figheight() + 1.5 * em * lines)


def _title(name: str, paper: bool) -> str:
    """Breaks a long name, before its swept parameters if it has any."""
    width = 24 if paper else 40
    parts = re.split(r"(?=\[)", name, maxsplit=1) if len(name) > width else [name]
    return "\n".join(textwrap.fill(part, width) for part in parts if part)


def _line_style(number: int, colour: str) -> dict[str, str]:
    """Lines that share a detector's colour differ in their markers and dashes."""
    return {"color": colour, "marker": _MARKERS[number % len(_MARKERS)], "linestyle": _DASHES[number % len(_DASHES)]}


def _colour_of_line(board: RunResults, names: list[str]) -> str:
    """Returns the colour that these rows share, or grey if each has its own."""
    found = set(map(colours(board).get, names))
    return colours(board)[names[0]] if len(found) == 1 else _GREY


def _short_sides(board: RunResults) -> tuple[str, str]:
    """Returns the words for the two labels, short enough for an axis."""
    return board.sides if board.parts else ("ID", "OOD")


def _id_scores(rows: pd.DataFrame) -> np.ndarray:
    return rows.loc[~rows["is_ood"], "score"].to_numpy()


def _ood_scores(rows: pd.DataFrame, sets: Sequence[str]) -> np.ndarray:
    return rows.loc[rows["is_ood"] & rows["set"].isin(sets), "score"].to_numpy()


def _error_bars(board: RunResults, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows' AUROC in percent, and how far their intervals reach below and above it."""
    value, low, high = (100 * np.array([board.main(n)[key] for n in names]) for key in ("value", "ci_low", "ci_high"))
    return value, np.abs([value - low, high - value])


def by_access(board: RunResults) -> Drawn:
    figure = Figure(figsize=(6.5, 1 + 0.3 * (len(board.ranked) + len(board.leagues))), layout="constrained")
    axes, handles, colour_of = figure.add_subplot(), [], colours(board)
    for marker, (title, names) in zip(itertools.cycle(_MARKERS), board.leagues.items()):
        handles.append(Line2D([], [], color=_GREY, marker=marker, linestyle="", label=title))
        for name in names:
            auroc, reach = _error_bars(board, [name])
            axes.errorbar(auroc, [board.ranked.index(name)], xerr=reach, fmt=marker, capsize=3, color=colour_of[name])
    axes.axvline(50, linestyle=":", color="grey")
    axes.set_yticks(range(len(board.ranked)), board.ranked)
    axes.set(xlabel="AUROC % (95% interval)", ylim=(len(board.ranked) - 0.5, -0.5))
    figure.legend(handles=handles, loc="outside lower center")
    return Drawn("access", "AUROC by what each method had access to", figure)


def _roc(board: RunResults, first: dict[str, pd.DataFrame], paper: bool = False) -> Drawn:
    figure, panels = _panels(len(board.sets), 2.7 if len(board.sets) > 1 else 4.2, paper)
    colour_of, folds = colours(board), len(board.record.folds)
    good_word, bad_word = _short_sides(board)
    for axes, name in zip(panels, board.sets, strict=True):
        for detector, rows in first.items():
            good, bad = _id_scores(rows), _ood_scores(rows, [name])
            fpr, tpr, _ = roc_curve(np.repeat([0, 1], [len(good), len(bad)]), np.concatenate([good, bad]))
            axes.plot(fpr, tpr, linewidth=0.9 if paper else 1.2, color=colour_of[detector])
        axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=0.8)
        title = f"{name}, first of {folds} folds" if folds > 1 else name
        axes.set(title=_title(title, paper), xlabel=f"{good_word} flagged", ylabel=f"{bad_word} caught")
    _legend(figure, panels[0].lines[:-1], list(first))
    return Drawn("roc", "ROC curves of the leading rows", figure)


def _histograms(board: RunResults, first: dict[str, pd.DataFrame], paper: bool = False) -> Drawn:
    figure, panels = _panels(len(first), 2.1, paper)
    sets, colour_of = board.members(board.headline), colours(board)
    for axes, (name, rows) in zip(panels, first.items(), strict=True):
        sides = _id_scores(rows), _ood_scores(rows, sets)
        edges = histogram_edges(*sides)
        styles = {"color": "black", "linewidth": 0.8, "zorder": 3}, {"color": colour_of[name], "fill": True}
        for side, style in zip(sides, styles, strict=True):
            counts, _ = np.histogram(side.clip(edges[0], edges[-1]), edges)
            axes.stairs(counts / len(side), edges, **style)
        axes.set(title=_title(name, paper), xlabel="score (end bins hold the tails)", yticks=[])
        axes.locator_params(axis="x", nbins=3 if paper else 4)
    labels = ["good", "bad"] if board.headline == ID_SET else ["in-distribution", ", ".join(sets)]
    _legend(figure, [panels[0].patches[0], Patch(color=_GREY)], [labels[0], f"{labels[1]} (filled)"])
    return Drawn("histograms", "Score histograms of the leading rows", figure)


def _confusion(board: RunResults, names: list[str]) -> Iterator[Drawn]:
    if not (names := [name for name in names if board.get(name, board.headline, "miss_rate")]):
        return
    figure, panels = _panels(len(names), 1.8)
    for axes, name in zip(panels, names, strict=True):
        alarms, misses = (board.main(name, metric)["value"] for metric in ("false_alarm_rate", "miss_rate"))
        matrix = np.array([[1 - alarms, alarms], [misses, 1 - misses]])
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), share in np.ndenumerate(matrix):
            axes.text(column, row, f"{share:.1%}", ha="center", va="center", color="white" if share > 0.6 else "black")
        axes.set_xticks([0, 1], ["accepted", "flagged"])
        axes.set_yticks([0, 1], _short_sides(board))
        axes.set_title(textwrap.fill(name, 40))
    figure.suptitle(f"On {board.headline_title}, at the calibrated threshold", fontsize=9)
    yield Drawn("confusion", "Confusion matrices at the calibrated threshold", figure)


def _sweeps_shots(board: RunResults) -> bool:
    return len(board.protocol["data"].get("shots") or ()) > 1


def _shots(board: RunResults, paper: bool = False) -> Iterator[Drawn]:
    if not _sweeps_shots(board):
        return
    lines: dict[str, list[str]] = {}
    for row in sorted(board.record.finished, key=lambda row: row.swept.get(SHOTS, 0)):
        if SHOTS in row.swept:
            others = [f"{key}={value}" for key, value in row.swept.items() if key != SHOTS]
            lines.setdefault(", ".join([row.entry, *others]), []).append(row.name)
    figure, (axes,) = _panels(1, 3.6, paper)
    handles = []
    for number, names in enumerate(lines.values()):
        counts = [board.rows[name].swept[SHOTS] for name in names]
        style = _line_style(number, _colour_of_line(board, names))
        handles.append(axes.errorbar(counts, *_error_bars(board, names), capsize=3, **style))
    axes.set(xscale="log", xlabel="training samples", ylabel="AUROC % (95% interval)")
    axes.set_xticks(board.protocol["data"]["shots"], board.protocol["data"]["shots"])
    axes.minorticks_off()
    _legend(figure, handles, list(lines))
    yield Drawn("shots", "AUROC against the number of training samples", figure)


def _sweeps(board: RunResults, paper: bool = False) -> Iterator[Drawn]:
    for number, (entry, names) in enumerate(board.sweeps.items(), 1):
        *others, axis = board.rows[names[0]].swept
        if _sweeps_shots(board) and not others:
            continue
        ticks = list(dict.fromkeys(str(board.rows[name].swept[axis]) for name in names))
        lines: dict[str, list[str]] = {}
        for name in names:
            lines.setdefault(", ".join(f"{key}={board.rows[name].swept[key]}" for key in others), []).append(name)
        figure, (quality, cost) = _panels(2, 3.2 if paper else 2.7, paper)
        handles = []
        for line, members in enumerate(lines.values()):
            x = [ticks.index(str(board.rows[name].swept[axis])) for name in members]
            style = _line_style(line, _colour_of_line(board, members))
            handles.append(quality.errorbar(x, *_error_bars(board, members), capsize=3, **style))
            cost.plot(x, [1000 / board.speed(name) for name in members], **style)
        quality.set(ylabel="AUROC % (95% interval)")
        cost.set(ylabel="scoring time, ms a sample", ylim=(0, 1.1 * cost.get_ylim()[1]))
        for axes in (quality, cost):
            axes.set_xticks(range(len(ticks)), ticks)
            axes.set_xlabel(axis)
            if paper and len(ticks) * max(map(len, ticks)) > 18:  # characters that fit below a panel
                axes.tick_params(axis="x", labelrotation=90)
        figure.suptitle(textwrap.fill(f"{entry}, on {board.headline_title}", 50 if paper else 90), fontsize="medium")
        if others:
            _legend(figure, handles, list(lines))
        yield Drawn(f"sweep-{number}", f"AUROC and scoring time of {entry} against {axis}", figure)


def _diagrams(board: RunResults, diagrams: pd.DataFrame | None) -> Iterator[Drawn]:
    if diagrams is None:
        return
    for number, (name, rows) in enumerate(diagrams.groupby("detector", sort=False), 1):
        about = board.rows[name].diagram
        assert about, "a row that has points also names their axes"
        figure, (axes,) = _panels(1, 3.6)
        sets = dict(list(rows.groupby("set", sort=False)))
        for key, points in sets.items():
            style = {"marker": ".", "linestyle": "", "markersize": 4, "alpha": 0.6} if about.kind == "points" else {}
            if key == ID_SET:
                style |= {"color": "black", "zorder": 3}
            axes.plot(points["x"], points["y"], **style)
        axes.set(title=name, xlabel=about.x_label, ylabel=about.y_label)
        _legend(figure, axes.lines, ["in-distribution" if key == ID_SET else key for key in sets])
        yield Drawn(f"diagram-{number}", f"{name}: {about.y_label} against {about.x_label}", figure)


def galleries(board: RunResults, cases: pd.DataFrame | None) -> Iterator[Drawn]:
    """Shows the best row that has heat maps, or else the best row."""
    if cases is None or cases.empty:
        return
    candidates = set(cases.loc[cases["heat"] != b"", "detector"]) or set(cases["detector"])
    best = max(candidates, key=lambda name: (board.auroc(name), name))
    rows = cases[cases["detector"] == best]
    outlines = ", with defects outlined" if any(rows["mask"]) else ""
    yield Drawn("gallery", f"The worst misses and false alarms of {best}{outlines}", draw_cases(best, rows))
