"""The time that each row takes for one sample alone, in words."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE
from oodbench.run_directory.records import CellRecord
from oodbench.wording import join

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


def rows_by_processor(run: RunResults) -> dict[str, list[str]]:
    """Returns the rows that have a latency by what it was measured on, which differs among merged or reused cells."""
    rows: dict[str, list[str]] = {}
    for name in latencies(run):
        rows.setdefault(_measured_on(run, name), []).append(name)
    return rows


def _measured_on(run: RunResults, name: str) -> str:
    cells = [cell for cell in run.rows[name].cells if cell.latency_seconds is not None]
    return " or ".join(sorted(set(map(_processor, cells))))


def _processor(cell: CellRecord) -> str:
    """Returns "1 thread of AMD EPYC", say, or a GPU's name."""
    device = cell.hardware.partition(",")[0]
    if not cell.latency_threads:
        return device
    threads = "1 thread" if cell.latency_threads == 1 else f"{cell.latency_threads} threads"
    return f"{threads} of {device}"


def explanation(run: RunResults) -> Iterator[str]:
    """Yields sentences on what was measured, if anything was."""
    rows = rows_by_processor(run)
    if not rows:
        return
    start = "one decoded image" if run.protocol.input.kind == "image" else "one sample"
    locator = ", without the locator" if run.record.locator else ""
    yield f"Latency is the median time from {start} to its score in torch, with any resizing and backbone{locator}."
    if len(rows) == 1:
        yield f"It was measured on {next(iter(rows))}."
    else:
        each = "; ".join(f"{join(names)} on {processor}" for processor, names in rows.items())
        yield f"It compares only rows that were timed on the same processor: {each}."


def in_words(run: RunResults, name: str) -> str:
    """Returns a row's latency as "48 ms on 1 thread of AMD EPYC", or "" if it has none."""
    milliseconds = latencies(run).get(name)
    return "" if milliseconds is None else f"{shown(milliseconds)} ms on {_measured_on(run, name)}"
