"""A bad part among the held-out good ones raises no threshold: not the leaderboard's, the bundle's or an update's."""

import numpy as np
import pytest
from PIL import Image

import oodbench
from false_alarms import PLUGINS, Factory, export, is_flagged, run


@pytest.mark.parametrize("robust", [False, True])
def test_broken_parts_among_the_good(robust):
    factory = Factory(np.random.default_rng(0))
    data = factory.table(good=90)
    for number in range(0, 90, 6):
        Image.fromarray(factory.random.choice(np.uint8([0, 255]), (8, 8))).save(f"{number}.png")
    keys = {} if robust else {"robust_threshold": False}
    result = run(data | {"holdout": 0.45}, ["nearest"], **keys)
    export("nearest", images=True)
    defects = factory.parts(20, is_bad=True)
    oodbench.update("a.ood", "b.ood", good=list(factory.parts(1)), confirm=True, plugins=PLUGINS, quiet=True)

    missed_in_the_run = result.table("miss_rate").iloc[0, 0]
    missed = [missed_in_the_run, 1 - is_flagged("a.ood", defects).mean(), 1 - is_flagged("b.ood", defects).mean()]
    assert max(missed) < 0.5 if robust else min(missed) > 0.9
    with oodbench.load("b.ood", plugins=PLUGINS) as bundle:
        assert ("did not raise" if robust else "have raised") in bundle.card
        assert (bundle.manifest["threshold"]["false_alarm"]["value"] > 0.05) == robust
