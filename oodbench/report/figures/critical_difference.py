"""Demšar's critical-difference diagram: detectors at their mean ranks, with bars over those that do not differ."""

import math
from collections.abc import Iterator
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from oodbench.report.content.mean_ranks import ranked_groups
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import in_a_sentence
from oodbench.report.figures.colours import PALETTE
from oodbench.report.figures.layout import GREY, Chart, panel_title, panels
from oodbench.stats.mean_ranks import ALPHA, MeanRanks

_BAR_STEP = 0.35  # between two bars, in lines of labels
_MOST_IN_A_COLUMN = 10  # detectors. With more, the figure is wider
_LONGEST_IN_A_COLUMN = 16  # letters of a name, likewise


def critical_differences(run: RunResults, paper: bool = False) -> Iterator[Chart]:
    """Yields a diagram for each group of detectors that has mean ranks."""
    for title, file_name, ranks in ranked_groups(run):
        figure, (axes,) = panels(1, 1, paper)
        depth = _draw(axes, ranks, paper)
        figure.set_figheight(0.75 + 0.2 * depth if paper else 1 + 0.3 * depth)
        if len(ranks.ranks) > _MOST_IN_A_COLUMN or max(map(len, ranks.ranks)) > _LONGEST_IN_A_COLUMN:
            figure.set_figwidth(figure.get_figwidth() * (2 if paper else 1.4))
        figure.supxlabel(_footnote(ranks), fontsize="medium")
        axes.set_xlabel(f"mean rank by {run.ranking_title}")
        caption = f"Mean ranks {in_a_sentence(title)}. A bar joins detectors that cannot be told apart"
        yield Chart(file_name, caption, figure)


def _draw(axes: Axes, ranks: MeanRanks, paper: bool) -> float:
    """The better half is named on the left, and the rest on the right. Returns the depth, in lines of labels."""
    count = len(ranks.ranks)
    cliques = ranks.cliques()
    for number, clique in enumerate(cliques, 1):
        ends = [ranks.ranks[clique[0]], ranks.ranks[clique[-1]]]
        axes.plot(ends, [_BAR_STEP * number] * 2, color=PALETTE[0], linewidth=2.2, clip_on=False, zorder=3)

    names = list(ranks.ranks)
    half = math.ceil(count / 2)
    top = _BAR_STEP * len(cliques) + 0.8
    sides: dict[Literal["left", "right"], list[str]] = {"left": names[:half], "right": names[half:][::-1]}
    for (side, some), edge in zip(sides.items(), (1, count), strict=True):
        heights = [top + line for line in range(len(some))]
        for name, height in zip(some, heights, strict=True):
            rank = ranks.ranks[name]
            axes.plot([rank, rank, edge], [0, height, height], color=GREY, linewidth=0.7, clip_on=False)
        labels = axes.secondary_yaxis(side)
        labels.set_ticks(heights, [panel_title(name, paper) for name in some])
        labels.tick_params(color=GREY, width=0.7)
        labels.spines[side].set_visible(False)

    depth = top + half - 0.5
    axes.set(xlim=(1, count), ylim=(depth, 0), yticks=[])
    axes.xaxis.set(ticks_position="top", label_position="top", major_locator=MaxNLocator(6, integer=True))
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    return depth


def _footnote(ranks: MeanRanks) -> str:
    if ranks.blocks < ranks.fewest_blocks:
        return f"{ranks.blocks} blocks are too few to tell any two apart"
    if ranks.p >= ALPHA:
        return f"{ranks.blocks} blocks; Friedman's test finds no difference (p = {ranks.p:.2g})"
    return f"{ranks.blocks} blocks; critical difference {ranks.critical_difference:.2f} (Nemenyi, p = {ALPHA})"
