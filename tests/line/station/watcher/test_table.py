"""Whatever happens to a watcher's table, it ends with each verdict once."""

import errno
import os
from pathlib import Path

import pytest

from oodbench.errors import InputError
from oodbench.line.judging.verdict import COLUMNS, LAST_COLUMNS, Verdict, as_row
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.verdict_table import csv_line
from oodbench.line.station.watcher import table as table_module
from oodbench.line.station.watcher.table import WatchedTable
from tests.line.station.watcher.support import LOG, TABLE

ALL = [*COLUMNS, "boxes", *LAST_COLUMNS]
VERDICTS = [Verdict(f"{name}.png", 1.0, 0.5, "bad", boxes=[(4, 4, 9, 9)], time="t") for name in "abac"]
LINES = [csv_line(ALL), *(csv_line(as_row(verdict, ALL)) for verdict in VERDICTS)]
WHOLE = b"".join(LINES)


@pytest.fixture
def log():
    """A log with four verdicts of the watcher and one of the server. The table has the first two."""
    with VerdictLog(LOG) as opened:
        table = WatchedTable(TABLE, ALL, opened)
        opened.add(VERDICTS[:2], "watch")
        table.catch_up()
        opened.add(VERDICTS[:1], "serve")
        opened.add(VERDICTS[2:], "watch")
        yield opened


@pytest.mark.filterwarnings("ignore:.*was changed or cut short")
@pytest.mark.parametrize("length", [*range(5, len(WHOLE), 13), len(WHOLE)])
def test_a_table_that_ends_anywhere_is_completed(log, length):
    TABLE.write_bytes(WHOLE[:length])
    WatchedTable(TABLE, ALL, log).catch_up()
    assert TABLE.read_bytes() == WHOLE


def test_a_start_reads_none_of_the_table_even_after_a_kill(log, monkeypatch):
    monkeypatch.setattr(table_module, "read_rows", None)
    monkeypatch.setattr(table_module, "PAGE", 1)
    TABLE.write_bytes(b"".join(LINES[:3]) + LINES[3][:9])
    WatchedTable(TABLE, ALL, log).catch_up()
    assert TABLE.read_bytes() == WHOLE


@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EACCES], ids=["full disk", "held by a spreadsheet"])
def test_rows_wait_while_the_table_cannot_be_written(log, monkeypatch, cause):
    def refuse(*_, **__):
        raise OSError(cause, os.strerror(cause))

    table = WatchedTable(TABLE, ALL, log)
    with monkeypatch.context() as meanwhile, pytest.warns(UserWarning, match="cannot be written") as said:
        meanwhile.setattr(*((os, "fsync") if cause == errno.ENOSPC else (Path, "open")), refuse)
        table.catch_up()
        table.catch_up()
    assert (len(said), TABLE.read_bytes()) == (1, b"".join(LINES[:3]))
    table.catch_up()
    assert TABLE.read_bytes() == WHOLE


def test_what_a_spreadsheet_saves(log):
    table = WatchedTable(TABLE, ALL, log)
    saved = b"\xef\xbb\xbf" + b"".join(LINES[:2]).replace(b"\n", b"\r\n")
    TABLE.write_bytes(saved)
    with pytest.warns(UserWarning, match="was changed"):
        table.catch_up()
    assert TABLE.read_bytes() == saved + b"".join(LINES[2:])

    TABLE.write_bytes(saved.replace(b",", b";"))
    log.add(VERDICTS[:1], "watch")
    with pytest.warns(UserWarning, match="changed its columns or its separator"):
        table.catch_up()
    TABLE.rename("early-shift.csv")
    table.catch_up()
    assert Path("early-shift.csv").read_bytes() == saved.replace(b",", b";")
    assert TABLE.read_bytes() == b"".join(LINES[:2])


def test_other_columns_are_refused_at_the_start(log):
    with pytest.raises(InputError, match="this command's columns"):
        WatchedTable(TABLE, [*COLUMNS, *LAST_COLUMNS], log)
    Path("theirs.csv").write_text("name,price")
    with pytest.raises(InputError, match="this command's columns"):
        WatchedTable(Path("theirs.csv"), ALL, log)
    assert Path("theirs.csv").read_text() == "name,price"
