"""The figures of the ranking metric against a swept parameter, and against the number of training samples."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from oodbench.protocol.schema import SHOTS
from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.colours import colours
from oodbench.report.figures.layout import GREY, MARKERS, Chart, add_legend, panels, ranking_bars, ranking_label
from oodbench.run_directory.records import RowRecord

_DASHES = ("-", "--", ":", "-.")
_PAPER_TICK_LETTERS = 18  # that fit side by side below a panel


def shots(run: RunResults, paper: bool = False) -> Iterator[Chart]:
    """Yields the figure of the ranking metric against `data.shots`, if that has several values."""
    counts = _swept_shots(run)
    if not counts:
        return
    rows = [row for row in run.record.finished if SHOTS in row.swept]
    lines = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.swept[SHOTS]):
        lines[", ".join([row.entry, *_other_settings(row, SHOTS)])].append(row.name)
    figure, (axes,) = panels(1, 3.6, paper)
    handles = []
    for number, names in enumerate(lines.values()):
        x = [run.rows[name].swept[SHOTS] for name in names]
        handles.append(axes.errorbar(x, *ranking_bars(run, names), capsize=3, **_line_style(run, number, names)))
    axes.set(xscale="log", xlabel="training samples", ylabel=ranking_label(run))
    axes.set_xticks(counts, list(map(str, counts)))
    axes.minorticks_off()
    add_legend(figure, handles, list(lines))
    yield Chart("shots", f"{run.ranking_title} against the number of training samples", figure)


def sweeps(run: RunResults, paper: bool = False) -> Iterator[Chart]:
    """Yields a figure for each entry that sweeps something other than the shots alone."""
    for number, (entry, names) in enumerate(run.sweeps.items(), 1):
        rows = [run.rows[name] for name in names]
        if len(rows[0].swept) > 1 or not _swept_shots(run):
            yield _sweep(run, f"sweep-{number}", entry, rows, paper)


def _sweep(run: RunResults, file_name: str, entry: str, rows: Sequence[RowRecord], paper: bool) -> Chart:
    """Draws the metric and scoring time against the last swept parameter, with a line for each setting of the rest."""
    parameter = list(rows[0].swept)[-1]
    value_of = {row.name: str(row.swept[parameter]) for row in rows}
    ticks = list(dict.fromkeys(value_of.values()))
    lines = defaultdict(list)
    for row in rows:
        lines[", ".join(_other_settings(row, parameter))].append(row.name)

    figure, (quality, cost) = panels(2, 3.2 if paper else 2.7, paper)
    handles = []
    for number, names in enumerate(lines.values()):
        x = [ticks.index(value_of[name]) for name in names]
        style = _line_style(run, number, names)
        handles.append(quality.errorbar(x, *ranking_bars(run, names), capsize=3, **style))
        cost.plot(x, [1000 / run.speed(name) for name in names], **style)
    quality.set(ylabel=ranking_label(run))
    cost.set(ylabel="scoring time, ms a sample", ylim=(0, 1.1 * cost.get_ylim()[1]))
    for axes in (quality, cost):
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set_xlabel(parameter)
        if paper and len(ticks) * max(map(len, ticks)) > _PAPER_TICK_LETTERS:
            axes.tick_params(axis="x", labelrotation=90)
    figure.suptitle(textwrap.fill(f"{entry}, on {run.ranked_on}", 50 if paper else 90), fontsize="medium")
    if len(rows[0].swept) > 1:
        add_legend(figure, handles, list(lines))
    return Chart(file_name, f"{run.ranking_title} and scoring time of {entry} against {parameter}", figure)


def _swept_shots(run: RunResults) -> list[int]:
    """Returns the numbers of training samples if there are several, or else none."""
    counts = run.record.protocol.data.shots or []
    return counts if len(counts) > 1 else []


def _other_settings(row: RowRecord, parameter: str) -> list[str]:
    return [f"{key}={value}" for key, value in row.swept.items() if key != parameter]


def _line_style(run: RunResults, number: int, names: Sequence[str]) -> dict[str, Any]:
    """A line has the colour that its rows share, or else grey. Markers and dashes tell lines of one colour apart."""
    colour_of = colours(run)
    found = {colour_of[name] for name in names}
    return {
        "color": found.pop() if len(found) == 1 else GREY,
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
    }
