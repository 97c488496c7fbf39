"""When a shift begins, and which verdicts it counts."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from oodbench.errors import InputError
from oodbench.line import clock
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.operator.shifts import ShiftCounts, parse_starts, shift_start


@pytest.mark.parametrize(
    ("now", "start"), [("02T05:59", "01T22:30"), ("02T06:00", "02T06:00"), ("02T23:59", "02T22:30")]
)
def test_the_start_of_a_shift(now, start):
    found = shift_start(parse_starts("22:30, 6,14:00"), datetime.fromisoformat(f"2026-03-{now}"))
    assert found == datetime.fromisoformat(f"2026-03-{start}")


@pytest.mark.parametrize("text", ["", "25:00", "6;14", "early"])
def test_other_texts_are_refused(text):
    with pytest.raises(InputError, match="--shifts takes"):
        parse_starts(text)


def test_a_part_counts_once_by_its_worst_feature_and_only_in_its_shift():
    def ago(hours):
        return datetime.now() - timedelta(hours=hours)

    def verdict(name, hours, score=0, feature="", model="m"):
        return Verdict("x", score, verdict=name, feature=feature, time=clock.time_text(ago(hours)), model=model)

    starts = [ago(4).time()]
    with VerdictLog(Path("line.db")) as log:
        shift = ShiftCounts(log, starts)
        log.add(
            [verdict("good", 5), verdict("good", 3), verdict("error", 3), verdict("bad", 3, model="other")], "serve"
        )
        assert shift.of(["m"])["counts"] == {"good": 1, "review": 0, "bad": 0, "error": 1}
        log.add([verdict("good", 1, 1, "dots"), verdict("bad", 1, 9, "edge"), verdict("good", 1, 2, "text")], "serve")
        assert shift.of(["m"])["counts"] == {"good": 1, "review": 0, "bad": 1, "error": 1}
        starts.append(ago(2).time())
        assert shift.of(["m"])["counts"] == {"good": 0, "review": 0, "bad": 1, "error": 0}
