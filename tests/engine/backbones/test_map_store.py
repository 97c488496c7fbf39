from pathlib import Path

import pytest

from oodbench.engine.backbones.passes import Pass
from tests.conftest import scores_of


@pytest.mark.parametrize(("keep", "passes"), [("", 120), ("1", 1)])
def test_kept_maps_spare_a_later_run_its_passes(run, toy, rows, stages, monkeypatch, keep, passes):
    monkeypatch.setenv("OODBENCH_KEEP_MAPS", keep)
    toy["backbones"] = {"net": {"use": "frozen"}}
    first = run({"use": "patch_gaussian", "params": {"layers": ["layer2"]}}, plugins=[stages])
    kept = sorted(Path("cache/features").glob("*/maps/*"))
    assert len(kept) == (120 if keep else 0)
    for damaged in kept[:1]:
        damaged.write_bytes(damaged.read_bytes()[:-9])

    passed = []
    over = Pass.over
    monkeypatch.setattr(Pass, "over", lambda self, some, *rest: passed.extend(some.ids) or over(self, some, *rest))
    second = run({"use": "patch_gaussian", "params": {"layers": ["layer2"]}}, plugins=[stages], out="second")
    assert len(passed) == passes
    assert (scores_of(first, "patch_gaussian") == scores_of(second, "patch_gaussian")).all()
