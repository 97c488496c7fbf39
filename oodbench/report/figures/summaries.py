"""The figures that set the rows' results side by side: the ranking metric by access, and confusion matrices."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.colours import colours
from oodbench.report.figures.layout import GREY, MARKERS, Chart, panels, ranking_bars, ranking_label, side_labels
from oodbench.stats.intervals.delong import CHANCE
from oodbench.stats.metrics.registry import AUROC

_DARK_SHARE = 0.6  # above which a matrix's field needs white text


def by_access(run: RunResults) -> Chart:
    """Draws each row's ranking metric with its interval, with a marker for each league."""
    figure = Figure(figsize=(6.5, 1 + 0.3 * (len(run.ranked) + len(run.leagues))), layout="constrained")
    axes = figure.add_subplot()
    colour_of = colours(run)
    handles = []
    for marker, (title, names) in zip(itertools.cycle(MARKERS), run.leagues.items()):
        handles.append(Line2D([], [], color=GREY, marker=marker, linestyle="", label=title))
        for name in names:
            value, reach = ranking_bars(run, [name])
            axes.errorbar(value, [run.ranked.index(name)], xerr=reach, fmt=marker, capsize=3, color=colour_of[name])
    if run.ranking == AUROC:
        axes.axvline(100 * CHANCE, linestyle=":", color="grey")
    axes.set_yticks(range(len(run.ranked)), run.ranked)
    axes.set(xlabel=ranking_label(run), ylim=(len(run.ranked) - 0.5, -0.5))
    figure.legend(handles=handles, loc="outside lower center")
    return Chart("access", f"{run.ranking_title} by what each method had access to", figure)


def confusion_matrices(run: RunResults, names: Sequence[str]) -> Iterator[Chart]:
    """Yields a figure with a matrix for each of these rows that has a threshold, if any has."""
    names = [name for name in names if run.get(name, run.headline, "miss_rate")]
    if not names:
        return
    figure, all_axes = panels(len(names), 1.8)
    for axes, name in zip(all_axes, names, strict=True):
        false_alarms = run.main(name, "false_alarm_rate")["value"]
        misses = run.main(name, "miss_rate")["value"]
        matrix = np.array([[1 - false_alarms, false_alarms], [misses, 1 - misses]])
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (y, x), share in np.ndenumerate(matrix):
            axes.text(x, y, f"{share:.1%}", ha="center", va="center", color="white" if share > _DARK_SHARE else "black")
        axes.set_xticks([0, 1], ["accepted", "flagged"])
        axes.set_yticks([0, 1], side_labels(run))
        axes.set_title(textwrap.fill(name, 40))
    figure.suptitle(f"On {run.headline_title}, at the calibrated threshold", fontsize=9)
    yield Chart("confusion", "Confusion matrices at the calibrated threshold", figure)
