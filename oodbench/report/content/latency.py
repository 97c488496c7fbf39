"""The time that each row takes for one sample alone, in words."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE

HEADING = "Latency, ms"


def latencies(run: RunResults) -> dict[str, float]:
    """Returns the milliseconds of each ranked row that has any: the median over its seeds."""
    found = {}
    for name in run.ranked:
        seconds = [cell.latency_seconds for cell in run.rows[name].cells if cell.latency_seconds is not None]
        if seconds:
            found[name] = 1000 * median(seconds)
    return found


def shown(milliseconds: float | None) -> str:
    """Returns two significant digits, or all the whole ones, in a form that the page can sort."""
    if milliseconds is None:
        return NONE
    if milliseconds >= 10:
        return f"{milliseconds:.0f}"
    return np.format_float_positional(milliseconds, 2, fractional=False, trim="-")


def measured_on(run: RunResults, *names: str) -> str:
    """Says what these rows had to compute with, such as "1 thread"."""
    cells = [cell for name in names for cell in run.rows[name].cells if cell.latency_seconds is not None]
    counts = sorted({cell.latency_threads for cell in cells})
    words = {0: "a GPU", 1: "1 thread"}
    return " or ".join(words.get(count, f"{count} threads") for count in counts)


def explanation(run: RunResults) -> Iterator[str]:
    """Yields a sentence on what was measured, if anything was."""
    names = latencies(run)
    if not names:
        return
    start = "one decoded image" if run.protocol.input.kind == "image" else "one sample"
    locator = ", without the locator" if run.record.locator else ""
    yield (
        f"Latency is the median time from {start} to its score in torch on {measured_on(run, *names)}, with any "
        f"resizing and backbone{locator}. Other rows may have been running beside it."
    )


def in_words(run: RunResults, name: str) -> str:
    """Returns a row's latency as "48 ms on 1 thread", or "" if it has none."""
    milliseconds = latencies(run).get(name)
    return "" if milliseconds is None else f"{shown(milliseconds)} ms on {measured_on(run, name)}"
