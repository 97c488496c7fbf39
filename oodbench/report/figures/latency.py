"""The figure of what each row achieves against the time that it takes for one sample."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from oodbench.report.content.latency import latencies, rows_by_processor
from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.colours import colours
from oodbench.report.figures.layout import GREY, MARKERS, Chart, add_legend, ranking_bars, ranking_label

MOST_NAMED = len(MARKERS)  # rows in the legend, each with its own marker. The others are grey dots
MARGIN = 1.5  # the factor by which the axis reaches beyond the fastest and the slowest row


def against_latency(run: RunResults) -> Iterator[Chart]:
    """Yields the figure for the processor on which most rows were timed, if those are two or more.

    Rows that no faster one beats are named first.
    """
    processor, rows = max(rows_by_processor(run).items(), key=lambda pair: len(pair[1]), default=("", []))
    if len(rows) < 2:
        return
    times = {name: milliseconds for name, milliseconds in latencies(run).items() if name in rows}
    named = list(dict.fromkeys([*_unbeaten(run, times), *run.leading(MOST_NAMED, times)]))[:MOST_NAMED]
    named.sort(key=run.ranked.index)
    figure = Figure(figsize=(6.5, 3.4), layout="constrained")
    axes = figure.add_subplot(xscale="log")
    others = [name for name in times if name not in named]
    if others:
        values, _ = ranking_bars(run, others)
        axes.plot([times[name] for name in others], values, ".", color=GREY, label=f"{len(others)} more")
    colour_of = colours(run)
    for marker, name in zip(MARKERS, named, strict=False):
        value, reach = ranking_bars(run, [name])
        axes.errorbar([times[name]], value, yerr=reach, fmt=marker, color=colour_of[name], elinewidth=0.8, label=name)
    fastest = min(times.values())
    slowest = max(times.values())
    axes.xaxis.set_major_locator(LogLocator(subs=_ticks_in_a_decade(slowest / fastest)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlim(fastest / MARGIN, slowest * MARGIN)
    axes.set(xlabel=f"latency, ms\non {processor}", ylabel=ranking_label(run))
    add_legend(figure, *axes.get_legend_handles_labels())
    yield Chart("latency", f"{run.ranking_title} against the time for one sample", figure)


def _ticks_in_a_decade(ratio: float) -> tuple[float, ...]:
    """Returns enough to read an axis by, and few enough to fit, if the slowest row takes `ratio` times the fastest."""
    if ratio < 10:
        return (1, 1.5, 2, 3, 4, 6, 8)
    return (1, 2, 5) if ratio < 1000 else (1,)


def _unbeaten(run: RunResults, times: dict[str, float]) -> Iterator[str]:
    """Yields the rows that are faster than all those above them in their league."""
    for league in run.leagues.values():
        fastest = float("inf")
        for name in league:
            if times.get(name, fastest) < fastest:
                fastest = times[name]
                yield name
