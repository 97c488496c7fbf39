"""A detector's error ends its own row and no other."""

from pathlib import Path

from tests.conftest import scores_of
from tests.runs.support import Faulty


def test_a_failure_ends_one_row(run):
    result = run({"use": Faulty, "sweep": {"fault": ["nan", "short", "raises", "reversed", "memory", "none"]}})
    causes = list(result.failed.values())
    assert [word in cause for word, cause in zip(("NaN", "shape", "oops"), causes, strict=True)] == [True] * 3
    assert result.table()["odd"].tolist() == [0, 1, 1]
    assert (scores_of(result, "faulty[fault=memory]") == scores_of(result, "faulty[fault=none]")).all()
    board = Path("out/leaderboard.md").read_text("utf-8")
    assert "| failed | ValueError: score returned NaN" in board
    assert "sign is not reversed" in board
