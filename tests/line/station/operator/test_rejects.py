"""The kept files of rejects stay within their limit, and are the very bytes that were judged."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from oodbench.errors import InputError
from oodbench.line.judging.inputs import Part
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.operator.rejects import Rejects, holding_to_limit
from oodbench.line.station.station import JudgedPart

FOLDER = Path("line-rejects")


@pytest.fixture
def log():
    with VerdictLog(Path("line.db")) as opened:
        opened.execute("PRAGMA synchronous = OFF")
        yield opened


def judge(log, rejects, content, verdict="bad", **told):
    entries = log.add([Verdict("x", 2, verdict=verdict, model="m")], "serve", hashlib.sha256(content).hexdigest())
    rejects.keep(JudgedPart(Part(content, **told), entries))
    return entries[0].number


def on_disk():
    return sum(file.stat().st_size for file in FOLDER.iterdir())


def test_the_limit_holds_and_marked_ones_go_last(log):
    random = np.random.default_rng(0)
    rejects = Rejects(log, 10_000)
    false_alarm = judge(log, rejects, b"f" * 900)
    log.set_mark(false_alarm, "false_alarm")
    for _ in range(100):
        content = random.bytes(random.integers(1, 3000))
        number = judge(log, rejects, content)
        assert on_disk() <= 10_000
        assert rejects.get(number).part().image == content
        if random.random() < 0.5:
            log.set_mark(number, "right")
    assert rejects.get(false_alarm).part()
    assert {reject.file for reject in rejects.latest(["m"])} == set(FOLDER.iterdir())

    marks = log.marks()
    assert Rejects(log, 0).get(false_alarm).part()  # as for a second server, which keeps none
    assert not Rejects(log, 1).latest(["m"])
    assert (on_disk(), log.marks()) == (0, marks)


def test_what_is_kept_and_what_is_not(log, monkeypatch):
    monkeypatch.setattr("oodbench.line.station.operator.rejects.MOST_FILES", 4)
    rejects = Rejects(log, 10_000)
    kept = {verdict: rejects.get(judge(log, rejects, b"a", verdict)) for verdict in ("good", "review", "bad", "error")}
    assert [verdict for verdict, reject in kept.items() if reject] == ["review", "bad"]
    kept["bad"].file.write_bytes(b"b")
    assert kept["bad"].part() is None
    with pytest.warns(UserWarning, match="larger than --keep-mb"):
        assert not rejects.get(judge(log, rejects, bytes(10_001)))

    for _ in range(6):
        number = judge(log, rejects, b"\x89PNG", template="left", box=[0, 0.25, 0.5, 1])
    part = rejects.get(number).part()
    assert (part.template, part.box) == ("left", [0, 0.25, 0.5, 1])
    assert [file.suffix for file in FOLDER.iterdir()] == [".png"] * 4

    (FOLDER / "1.png").write_bytes(b"someone's own")
    with VerdictLog(Path("line.sqlite")) as new_log:
        Rejects(new_log, 10_000)
    assert [file.name for file in FOLDER.iterdir()] == ["1.png"]


def test_servers_that_share_a_log_have_one_limit():
    log = Path("line.db")
    Path(".line-rejects.limit-7-killed").touch()
    with holding_to_limit(log, 5_000_000), holding_to_limit(log, 5_000_000), holding_to_limit(log, 0):
        smaller = holding_to_limit(log, 1000)
        with pytest.raises(InputError, match="--keep-mb 5[.]"), smaller:
            pass
    with holding_to_limit(log, 1000):
        assert len(list(Path().glob(".line-rejects.*"))) == 1
