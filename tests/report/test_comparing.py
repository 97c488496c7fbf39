"""`oodbench compare` against DeLong's formula."""

import json

import numpy as np
import pytest


def test_compare_is_delongs_test(run, cli):
    result = run("msp", "maxlogit", overrides={"backbones.cnn.training.steps": 8})
    placements = []
    for name in ("msp", "maxlogit"):
        good, bad = (
            rows["score"].to_numpy() for _, rows in result.scores[result.scores["detector"] == name].groupby("is_ood")
        )
        placements.append((np.sign(bad[:, None] - good) + 1) / 2)
    wins = placements[0] - placements[1]
    error = np.sqrt(wins.mean(0).var(ddof=1) / 60 + wins.mean(1).var(ddof=1) / 40)
    row = json.loads(cli("compare", "out", "msp", "maxlogit", "--json")[1])[0]
    assert row["difference"] == pytest.approx(wins.mean())
    assert error > 0
    assert (row["ci_high"] - row["ci_low"]) / 2 == pytest.approx(1.96 * error, rel=0.05)
    assert "Did you mean 'msp'" in cli("compare", "out", "mps", "maxlogit")[2]
