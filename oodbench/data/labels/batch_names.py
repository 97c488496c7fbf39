"""Tells the folders that are named for a day, a lot or a place from those that may be named for a product."""

import re

from oodbench.data.labels.order import find_date

# Folders with such names hold one product at different times or places.
_BATCH = re.compile(
    r"[\d_.]+|(.*_)?(batch|lot|session|shift|day|week|kw|cw|month|camera|station|val|old|new|today|yesterday"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|january|february|march|april|may|june|july|august"
    r"|september|october|november|december)([\d_].*)?"
    r"|(.*_)?(charge|run|set|w|line|cam|train|test)(_?\d.*|_[a-z]|_set)?"  # but a set_screw or a cam_shaft is a product
)


def names_a_batch(name: str) -> bool:
    """Returns whether a folder's normalised name is like a date, a number, a lot, a shift or a camera."""
    return bool(_BATCH.fullmatch(name) or find_date(name))
