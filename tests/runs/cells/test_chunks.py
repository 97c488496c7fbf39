"""Long sets are scored in chunks that outlast an interruption."""

from pathlib import Path

import pytest

from oodbench.registry import Registry
from tests.conftest import scores_of


def test_scoring_resumes_from_its_last_chunk(run, monkeypatch):
    monkeypatch.setattr("oodbench.runs.cells.chunks.SAMPLES", 16)
    energy = Registry().load("detectors", "energy")
    original = energy.score
    scored = []

    def counting(self, batch):
        if sum(scored) == 32 and not Path("stopped").exists():
            Path("stopped").touch()
            raise KeyboardInterrupt
        scored.append(len(batch))
        return original(self, batch)

    monkeypatch.setattr(energy, "score", counting)
    with pytest.raises(KeyboardInterrupt):
        run("energy")
    resumed = run("energy")
    assert sum(scored) == 60 + 40 + 48
    assert not list(Path("out/cells").glob("*.chunks"))
    assert (scores_of(resumed, "energy") == scores_of(run("energy", out="unbroken"), "energy")).all()
