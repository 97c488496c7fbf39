"""Works out `data.table.order`: whether a column or the files' names say when each part was made."""

import re
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any

from oodbench.data.labels import order
from oodbench.data.labels.layouts import LAYOUTS
from oodbench.data.labels.rows import Labels
from oodbench.data.sources.tables import Table
from oodbench.draft.options import NO_COLUMN, LabelOptions
from oodbench.errors import InputError

TIME_COLUMNS = (
    "taken_at", "captured_at", "acquired_at", "created_at", "timestamp", "time_stamp", "datetime", "date_time",
    "date/time", "capture_time", "date", "day", "time",
)  # fmt: skip
NUMBER_COLUMNS = ("sequence", "seq", "running_number", "counter", "frame", "serial", "serial_number")
LEAST_DATE = 30_000  # as a spreadsheet's day. Smaller numbers under `time` are durations
_PUBLIC_LAYOUTS = {layout.name for layout in LAYOUTS if not layout.own_labels}


def order_keys(
    labels: Labels, keys: Mapping[str, Any], options: LabelOptions, say: Callable[[str], None]
) -> dict[str, Any]:
    """Returns the key to add to `keys`, with which `labels` were read, if there is an order."""
    if options.order_columns:
        return {} if NO_COLUMN in options.order_columns else {"order": list(options.order_columns)}
    file_column = keys.get("file", "file")
    candidates = _candidate_columns(labels.table)
    if _names_have_an_order(labels):
        candidates.append([file_column])
    for names in candidates:
        try:
            ranks = order.ranks(labels.table, names, file_column)
        except order.AmbiguousDates as error:
            raise InputError(f"{error} Or do without an order, with --order-column {NO_COLUMN}.") from error
        except InputError as error:
            say(f"Note: the parts are not put in order by {' and '.join(names)}: {error}")
            continue
        if ranks.any():
            return {"order": names}
    return {}


def _candidate_columns(table: Table) -> list[list[str]]:
    """Returns the columns of times, and then those of running numbers. A date goes together with its time of day."""
    has_times_of_day = "time" in table and _are_times_of_day(table.text("time", required=False))
    candidates = []
    for name in TIME_COLUMNS:
        if name in table and not _lacks_dates(table.text(name, required=False)):
            goes_with_time = name in ("date", "day") and has_times_of_day
            candidates.append([name, "time"] if goes_with_time else [name])
    return candidates + [[name] for name in NUMBER_COLUMNS if name in table]


def _lacks_dates(cells: list[str]) -> bool:
    """Returns whether a column holds durations, or times of day that may be of different days."""
    is_small_number = [
        re.fullmatch(r"\d+([.,]\d+)?", cell) and order.numbers_in(cell)[0] < LEAST_DATE for cell in cells
    ]
    return all(is_small_number) or _are_times_of_day(cells)


def _are_times_of_day(cells: list[str]) -> bool:
    return all(map(order.TIME_OF_DAY.fullmatch, cells))


def _names_have_an_order(labels: Labels) -> bool:
    """Returns whether all the files have a date, or one running number.

    Names in a public set or on the two sides of a split were given afterwards, and say nothing.
    """
    if labels.layout in _PUBLIC_LAYOUTS or "split" in labels.columns:
        return False
    paths = labels.file_names()
    return all(map(order.find_date, paths)) or _have_a_running_number(labels)


def _have_a_running_number(labels: Labels) -> bool:
    """Returns whether the names differ only in numbers, the first of which no two parts share, in any folder."""
    paths = labels.file_names()
    stems = [PurePosixPath(path).stem for path in paths]
    if len({re.sub(r"\d+", "0", stem) for stem in stems}) > 1:
        return False
    parts = labels.columns.get("group", paths)
    for numbers in zip(*map(order.numbers_in, stems), strict=True):
        if len(set(numbers)) > 1:
            return len(set(zip(numbers, parts, strict=True))) == len(set(numbers))
    return False
