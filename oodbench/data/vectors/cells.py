"""Turns the cells of a column into numbers. A cell is a number, a vector of them, or either of those as text."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

Shape = tuple[int, ...]  # of a column's cells: () for single numbers, and (width,) for vectors

_WORDS = {"true": "1", "false": "0"}
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "?", "-"}
# What was meant as a number, even if it cannot be read as one: 1.5, 1 200,50, (3), $12, 40 % and 7kg.
_LIKE_A_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?[-+]?([\d.,'\s]*\d\.?(e[-+]?\d+)?|inf(inity)?)\s?[^\d\s]{0,4}")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d{2,4}|\d{4}\.\d\d?\.\d\d?")


def are_numbers(cells: np.ndarray) -> bool:
    """Returns whether the array's own type is one of real numbers."""
    return cells.dtype.kind in "biuf"


def shape_of(cells: np.ndarray) -> Shape | None:
    """Returns the shape that most of these cells have as numbers. None if most are something else, or all are empty."""
    if are_numbers(cells):
        is_flat = all(side == 1 for side in cells.shape[2:])  # as pooled feature maps are
        return cells.shape[1:2] if is_flat else None
    if cells.ndim == 2:
        return None if shape_of(cells.ravel()) is None else cells.shape[1:]
    with suppress(ValueError):  # the usual case, and far quicker
        if cells.dtype.kind in "TU" and np.isfinite(cells.astype(np.float64)).any():
            return ()
    shapes = [_shape_of_cell(cell) for cell in cells if not _is_missing(cell)]
    return max(dict.fromkeys(shapes), key=shapes.count, default=None)


def as_numbers(cells: np.ndarray, width: int) -> np.ndarray:
    """Returns rows×width numbers. A cell that does not hold so many gives NaN."""
    if are_numbers(cells):
        return cells.reshape(len(cells), width)
    try:
        return cells.astype(np.float64).reshape(len(cells), width)
    except (ValueError, TypeError):
        numbers = np.full((len(cells), width), np.nan)
    for row, cell in enumerate(cells):
        values = _values_in(cell)
        if len(values) == width:
            numbers[row] = values if are_numbers(values) else [_number_or_nan(value) for value in values]
    return numbers


def are_storable(numbers: np.ndarray) -> np.ndarray:
    """Returns for each number whether it is finite, also as a float32."""
    with np.errstate(over="ignore"):
        return np.isfinite(numbers.astype(np.float32, copy=False))


def fault_of(cell: Any, width: int) -> str:
    """Returns why a cell does not hold so many finite numbers, as the rest of a sentence. Empty if it does."""
    if cell is None or (isinstance(cell, str) and not cell):
        return "is empty"
    values = _values_in(cell)
    if len(values) != width:
        return f"has {len(values):,} values, not {width:,}"
    for position, value in enumerate(values):
        if not are_storable(np.array(_number_or_nan(value))):
            place = f" at position {position}" if width > 1 else ""
            return f"has '{str(value)[:40]}'{place}, which is not a finite number"
    return ""


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.lower() in _MISSING)


def _is_list(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")


def _shape_of_cell(cell: Any) -> Shape | None:
    if isinstance(cell, np.ndarray):
        return cell.shape if are_numbers(cell) else None
    if _is_list(cell):
        values = _values_in(cell)
        return values.shape if shape_of(values) == () else None
    text = _plain(cell)
    is_number = _LIKE_A_NUMBER.fullmatch(text) and not _DATE.fullmatch(text)
    return () if is_number else None


def _values_in(cell: Any) -> np.ndarray:
    if _is_list(cell):
        return np.array(cell[1:-1].replace(",", " ").split())
    return np.ravel(cell)


def _plain(value: Any) -> str:
    """Returns a value as text, with the digits and signs that Python reads, and with true and false as 1 and 0."""
    text = unicodedata.normalize("NFKC", str(value)).lower().replace("\N{MINUS SIGN}", "-")
    return _WORDS.get(text, text)


def _number_or_nan(value: Any) -> float:
    try:
        return float(_plain(value))
    except ValueError:
        return np.nan
