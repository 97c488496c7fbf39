"""`init --cycle-ms`. Rows get round figures for their times, so that no test depends on the machine."""

import math
from pathlib import Path

import pytest

from oodbench.draft import api
from oodbench.line.onnx import timing
from oodbench.registry import Registry
from tests.draft.support import drafted, folders, photographs


@pytest.fixture
def timed(monkeypatch):
    """At 400×400, the ensemble takes 300 ms and `patch_fast` 60, in proportion to the pixels. Lists what is timed."""
    measured = []

    def time_export(row, inputs, _image):
        measured.append((row, inputs.size))
        return (60 if row == "patch_fast" else 300) * math.prod(inputs.sides) / 400**2

    monkeypatch.setattr(api, "trial_fit", lambda _starters, row, *_: row)
    monkeypatch.setattr(timing, "time_export", time_export)
    return measured


def test_without_a_cycle_the_ensemble_is_first_and_nothing_is_timed(cli, timed):
    photographs(400, 400)
    protocol, _ = drafted(cli, "parts", "--minutes", 600)
    assert [entry.use for entry in protocol.detectors[:2]] == ["patch_ensemble", "patch_fast"]
    assert not timed
    assert "auroc" not in Path("sub/p.yaml").read_text()


@pytest.mark.parametrize(
    ("cycle", "size", "rows"),
    [
        (400, 400, ["patch_ensemble", "patch_fast"]),
        (300, 336, ["patch_ensemble", "patch_fast"]),
        (50, 252, ["patch_fast"]),
        (15, 168, ["patch_fast"]),
    ],
)
def test_the_most_accurate_row_and_size_that_fit_come_first(cli, timed, cycle, size, rows):
    photographs(400, 400)
    protocol, printed = drafted(cli, "parts", "--minutes", 600, "--cycle-ms", cycle)
    assert (protocol.input.size, [entry.use for entry in protocol.detectors]) == (size, rows)
    assert all((row, size) in timed for row in rows)
    assert len(timed) <= 3
    assert f"For --cycle-ms {cycle}, the protocol runs {', '.join(rows)}." in printed
    text = Path("sub/p.yaml").read_text()
    assert ("too slow for the cycle" in text) == (len(rows) == 1)
    assert "not timed for the cycle" in text


def test_if_nothing_fits_it_says_what_would(cli, timed):
    photographs(400, 400)
    code, _, error = cli("init", "parts", "--cycle-ms", 2)
    assert code != 0
    assert "The fastest is patch_fast at 126×126, with 6 ms" in error
    assert "--cycle-ms 8 would do" in error
    assert not Path("parts.yaml").exists()
    assert drafted(cli, "parts", "--cycle-ms", 8)[0].input.size == 126


@pytest.mark.parametrize("cycle", ["0", "-5", "nan", "inf"])
def test_a_cycle_must_be_a_time(cli, cycle):
    assert "--cycle-ms must be a number above 0" in cli("init", "parts", f"--cycle-ms={cycle}")[2]


def test_any_plugins_row_is_fitted_and_timed_as_an_onnx_file(cli, monkeypatch, stages):
    folders(good=8, bad=4)
    monkeypatch.setattr(api, "Registry", lambda: Registry([stages]))
    backbones = {"net": {"use": "frozen"}}
    row = {"use": "patch_gaussian", "backbone": "net", "params": {"layers": ["layer2"]}, "auroc": 90}
    proposal = {"backbones": backbones, "detectors": [{"use": "knn"}, row]}
    monkeypatch.setattr(Registry, "starters", lambda self, facts: [proposal])
    protocol, printed = drafted(cli, "parts", "--cycle-ms", 1e6)
    assert [entry.use for entry in protocol.detectors] == ["patch_gaussian"]
    assert "patch_gaussian at 32×32 takes" in printed
