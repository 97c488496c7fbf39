"""Times and running numbers, as people write them, put the rows in one order."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodbench.data.labels.order import AmbiguousDates, ranks
from oodbench.data.sources.tables import Table
from oodbench.errors import InputError


def ranked(cells, column="when"):
    table = Table(Path("t.csv"), [column], [[cell] for cell in cells], list(range(2, len(cells) + 2)))
    return ranks(table, [column], "file").tolist()


FORMATS = [
    "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d.%m.%y %H:%M", "%d/%m/%Y %H:%M",
    "%m/%d/%y %I:%M %p", "%d-%b-%y %H:%M", "%b %d, %Y %I:%M %p", "%a, %d %B %Y %H:%M", "%Y%m%d%H%M", "%Y%m%d_%H%M",
]  # fmt: skip


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=6), st.sampled_from(FORMATS))
def test_every_usual_form_gives_the_order_of_the_times(minutes, form):
    times = [datetime(2025, 12, 28) + timedelta(minutes=count) for count in [0, *minutes]]
    expected = np.unique(times, return_inverse=True)[1].tolist()
    assert ranked([time.strftime(form) for time in times]) == expected
    assert ranked([time.strftime("day/%Y-%m-%d/good/%H%M.png") for time in times], "file") == expected
    assert ranked([time.strftime("cam2_%Y%m%d%H%M%S.png") for time in times], "file") == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["9", "10", "100"],
        ["999", "1,000", "1,000,000"],
        ["999", "1,000", "12,500"],
        ["46082,5", "46082,75", "46083"],
        ["1772373909", "1772373909.5", "1.7723740E+09"],
        ["1772373909000000001", "1772373909000000002", "1772373909000000010"],
        ["SN-9", "SN-10", "sn-0011"],
        ["2026-03-01T12:00+02:00", "2026-03-01T11:00Z", "2026-03-01 08:00-04:00"],
        ["03/04/2026", "03/05/2026", "03/06/2026"],
        ["Dec 2025", "Jan 2026", "Feb 2026"],
        ["9:05", "10:00", "1:00 PM"],
        ["2026-03-01", "2026-03-01 00:01", "2.3.2026"],
    ],
)
def test_cells_in_rising_order(cells):
    assert ranked(cells) == [0, 1, 2]


def test_files_go_by_their_names_and_not_their_folders():
    assert ranked(["lot2/img9.png", "lot1/img10.jp2"], "file") == [0, 1]
    assert ranked(["28.02.2026/7.png", "01.03.2026/1.png"], "file") == [0, 1]


@pytest.mark.parametrize(
    ("cells", "error", "message"),
    [
        (["03/04/2026", "04/03/2026"], AmbiguousDates, "row 2: the day and the month in '03/04/2026'"),
        (["26-03-04", "25-04-05"], AmbiguousDates, "cannot be told apart"),
        (["13/04/2026", "04/14/2026"], InputError, "row 3: '04/14/2026' is no time like the others"),
        (["2026-03-01", "soon"], InputError, "row 3: 'soon' is no time"),
        (["2026-03-01", "7"], InputError, "row 3: '7' is no time"),
        (["2026-03-01 09:00", "10:00"], InputError, "row 3: '10:00' is no time"),
        (["5-Mar", "3-Apr"], InputError, "row 2: '5-Mar' is no time"),
        (["1", "n/a"], InputError, "row 3: 'n/a' has neither"),
        (["1", ""], InputError, "row 3: 'when' is empty"),
    ],
)
def test_what_gives_no_order_is_refused_by_its_row(cells, error, message):
    with pytest.raises(error, match=message):
        ranked(cells)
