"""A watcher's table and journal: as an earlier release stored them, and as a kill may leave them."""

import json
from pathlib import Path

import numpy as np
import pytest

from oodbench.line.judging.verdict import COLUMNS, Verdict
from oodbench.line.station.ledger import Stamp, open_ledger

TABLE = Path("scores.csv")
JOURNAL = Path(".scores.csv.journal")

# Written by release 3baf62f. It judged early.png, whose table was then moved away, and then a.png and b.png.
STORED_TABLE = """file,score,p_value,verdict,error
/line/in/a.png,1.0,0.5,good,
/line/in/b.png,1.5,0.5,good,
"""
STORED_JOURNAL = """
{"file": "/line/in/early.png", "size": 101, "modified": 1001, "pixels": -8471297731257635801, "rows": 1}
{"table_moved_away": 1}
{"file": "/line/in/a.png", "size": 102, "modified": 1002, "pixels": 6475096457383015099, "rows": 1}
{"file": "/line/in/b.png", "size": 103, "modified": 1003, "pixels": 1806527936521534557, "rows": 1}"""
NUMBERS = {"early.png": 1, "a.png": 2, "b.png": 3}


def file(name):
    return Path("in", name).resolve()


def stamp(name):
    return Stamp(100 + NUMBERS[name], 1000 + NUMBERS[name])


def verdicts(name):
    number = NUMBERS[name]
    return [Verdict(str(file(name)), number / 2, 0.5, "good", pixels=np.full((1, 2, 2), number, np.uint8))]


def listed(ledger):
    return [name for name in NUMBERS if ledger.lists(file(name), stamp(name))]


@pytest.fixture
def stored():
    """The bytes of the stored table and journal, with this test's folder in their paths."""
    table, journal = STORED_TABLE, STORED_JOURNAL
    for name in NUMBERS:
        table = table.replace(f"/line/in/{name}", str(file(name)))
        journal = journal.replace(f'"/line/in/{name}"', json.dumps(str(file(name))))
    TABLE.write_bytes(table.encode())
    JOURNAL.write_bytes(journal.encode())
    return table.encode(), journal.encode()


def test_it_goes_on_from_what_was_stored(stored):
    with open_ledger(TABLE, COLUMNS) as ledger:
        assert (listed(ledger), ledger.row_count) == (list(NUMBERS), 3)
        touched = Stamp(102, 9999)
        assert not ledger.lists(file("a.png"), touched)
        assert not ledger.is_repeat(file("a.png"), verdicts("b.png"))
        ledger.add(file("a.png"), touched, verdicts("a.png"))
    assert TABLE.read_bytes() == stored[0]


def test_it_writes_what_was_stored(stored):
    TABLE.unlink()
    with open_ledger(TABLE, COLUMNS) as ledger:
        ledger.add(file("early.png"), stamp("early.png"), verdicts("early.png"))
        TABLE.rename("early-shift.csv")
        assert not ledger.follow_changes()
        for name in ("a.png", "b.png"):
            ledger.add(file(name), stamp(name), verdicts(name))
    assert (TABLE.read_bytes(), JOURNAL.read_bytes()) == stored


@pytest.mark.parametrize(("lost_bytes", "is_kept"), [(1, True), (2, False), (20, False)])
def test_a_file_whose_row_was_cut_short_is_judged_again(stored, lost_bytes, is_kept):
    TABLE.write_bytes(stored[0][:-lost_bytes])
    with open_ledger(TABLE, COLUMNS) as ledger:
        assert listed(ledger) == ["early.png", "a.png", "b.png"][: 2 + is_kept]
        ledger.add(file("b.png"), stamp("b.png"), verdicts("b.png"))
    assert TABLE.read_bytes() == stored[0]


def test_a_line_that_was_cut_short_spoils_no_other(stored):
    table, journal = stored
    TABLE.write_bytes(b"".join(table.splitlines(keepends=True)[:-1]))
    JOURNAL.write_bytes(journal[:-30])
    with open_ledger(TABLE, COLUMNS) as ledger:
        assert listed(ledger) == ["early.png", "a.png"]
        ledger.add(file("b.png"), stamp("b.png"), verdicts("b.png"))
    with open_ledger(TABLE, COLUMNS) as ledger:
        assert ledger.is_repeat(file("b.png"), verdicts("b.png"))
