"""A table and a journal, as release 3baf62f wrote them, carry on in the log."""

import json
import os
from pathlib import Path

import pytest

from oodbench.data.sample_store import content_hash
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.watcher.judged_files import JudgedFiles, Stamp
from oodbench.line.station.watcher.upgrade import take_over
from tests.line.station.support import logged
from tests.line.station.watcher.support import LOG, TABLE, rows, wait_for, watcher
from tests.support.line import SPOT, plate

JOURNAL = Path(".scores.csv.journal")

# That release judged early.png, whose table was then moved away, and then a.png and b.png.
STORED_TABLE = """file,score,p_value,verdict,error
/line/in/a.png,1.0,0.5,good,
/line/in/b.png,1.5,0.5,good,
"""
STORED_JOURNAL = """
{"file": "/line/in/early.png", "size": 101, "modified": 1001, "pixels": -8471297731257635801, "rows": 1}
{"table_moved_away": 1}
{"file": "/line/in/a.png", "size": 102, "modified": 1002, "pixels": 6475096457383015099, "rows": 1}
{"file": "/line/in/b.png", "size": 103, "modified": 1003, "pixels": 1806527936521534557, "rows": 1}"""
NAMES = ["early.png", "a.png", "b.png"]


def store(journal=STORED_JOURNAL):
    """Writes the table and the journal with this test's folder in their paths."""
    table = STORED_TABLE
    for name in NAMES:
        file = str(Path("in", name).resolve())
        table = table.replace(f"/line/in/{name}", file)
        journal = journal.replace(f'"/line/in/{name}"', json.dumps(file))
    TABLE.write_bytes(table.encode())
    JOURNAL.write_bytes(journal.encode())


@pytest.mark.parametrize(
    ("lost_of_table", "lost_of_journal", "known"), [(0, 0, 3), (1, 0, 3), (2, 0, 2), (20, 0, 2), (20, 30, 2)]
)
def test_only_a_file_whose_row_was_cut_short_is_judged_again(lost_of_table, lost_of_journal, known):
    store()
    os.truncate(TABLE, TABLE.stat().st_size - lost_of_table)
    os.truncate(JOURNAL, JOURNAL.stat().st_size - lost_of_journal)
    with VerdictLog(LOG) as log:
        take_over(TABLE, log)
        judged = [JudgedFiles(log).get(Path("in", name).resolve()) for name in NAMES]
    assert [file.stamp.size for file in judged if file] == [101, 102, 103][:known]
    assert [verdict.score for verdict in logged(LOG)] == [1.0, 1.5][: known - 1]
    assert TABLE.read_bytes().endswith(b",good,\n")


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_a_table_that_a_spreadsheet_saved_stays_whole(line_end):
    saved = f"{STORED_TABLE}Total,2.5,,,\n".encode().replace(b"\n", line_end)
    TABLE.write_bytes(saved)
    with VerdictLog(LOG) as log:
        take_over(TABLE, log)
    assert ([verdict.score for verdict in logged(LOG)], TABLE.read_bytes()) == ([1.0, 1.5], saved)


def test_the_watcher_goes_on_with_no_part_judged_twice(bundle):
    lines = [json.loads(line) for line in STORED_JOURNAL.split("\n")[1:]]
    for seed, line in enumerate(line for line in lines if "file" in line):
        file = Path("in", NAMES[seed])
        plate(seed).save(file)
        pixels = content_hash(next(bundle.stream(file)).pixels.tobytes())
        line |= {"size": Stamp.of(file).size, "modified": Stamp.of(file).modified, "pixels": pixels}
    store("".join(f"\n{json.dumps(line)}" for line in lines))
    before = TABLE.read_bytes()
    os.utime("in/a.png", (5, 5))
    plate(7, SPOT).save("in/new.png")
    with watcher(bundle):
        wait_for(3)
    Path("in/early.png").rename("in/renamed.png")
    plate(8, SPOT).save("in/b.png")
    with watcher(bundle):
        wait_for(4)
    assert rows()[2:] == [("new.png", "bad"), ("b.png", "bad")]
    assert TABLE.read_bytes().startswith(before)
    assert {line.count(",") for line in TABLE.read_text().splitlines()} == {4}
    assert [verdict.model for verdict in logged(LOG)] == ["", "", bundle.model, bundle.model]
    assert not JOURNAL.exists()
