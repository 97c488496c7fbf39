"""`update` takes an ordinary false alarm, and a defect only when it is told again."""

from pathlib import Path

import numpy as np
import pytest

import oodbench
from false_alarms import PLUGINS, Factory, export, is_flagged, run


def update(**options):
    return oodbench.update("a.ood", "b.ood", plugins=PLUGINS, quiet=True, device="cpu", **options)["updates"][-1]


def test_a_defect_is_learnt_only_when_confirmed():
    factory = Factory(np.random.default_rng(0))
    run(factory.table(good=100), ["nearest"])
    export("nearest", images=True)
    week = factory.parts(300)
    alarms = week[is_flagged("a.ood", week)]
    with oodbench.load("a.ood", plugins=PLUGINS) as bundle:
        bundle.warns_of_drift = False
        ordinary = alarms[bundle.score(list(alarms))["score"].argmin()]
    defect = factory.parts(1, is_bad=True)[0]
    defect[2:5, 2:5] = 220
    shattered = np.uint8(255 * (np.indices((8, 8)).sum(0) % 2))

    harmless = update(good=[ordinary])
    assert harmless["confirmed"] == harmless["known_bad"]["lost"] == 0 < harmless["known_bad"]["images"]
    Path("b.ood").unlink()
    with pytest.raises(oodbench.InputError, match=r"look bad:\n  1 scores .* like the known defects.*\nIf one"):
        update(good=[ordinary, defect])
    with pytest.raises(oodbench.InputError, match="40 scores .* far beyond the good parts"):
        update(calibrate_on=[*week[:40], shattered])
    assert not Path("b.ood").exists()

    export("nearest")
    assert update(good=[ordinary])["known_bad"] is None
    alike = [defect + np.uint8(1), defect + np.uint8(2), shattered]
    with pytest.warns(UserWarning, match="2 known bad images are no longer flagged"):
        harmful = update(good=[defect], known_bad=alike, confirm=True)
    assert harmful["known_bad"] == {"images": 3, "flagged_before": 3, "flagged_after": 1, "lost": 2}
    card = oodbench.load("b.ood", plugins=PLUGINS).card
    assert "1 of its good images looked bad" in card
    assert "3 were flagged before it and 1 after it" in card
