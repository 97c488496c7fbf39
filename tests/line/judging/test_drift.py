"""The warning that the latest scores are unlike those of the calibration."""

import numpy as np
import pytest
from PIL import Image

from oodbench.line.bundle.record import RateRecord
from oodbench.line.judging.drift import DriftMonitor
from tests.line.export.support import export_spot, run_spot, score_spot
from tests.support.line import plate


def test_drift_is_reported_while_it_happens(bundle):
    usual, brighter = map(plate, range(400, 440)), (plate(seed).point(lambda v: v + 25) for seed in range(440, 480))
    assert not any(verdict.warning for verdict in bundle.stream(usual))
    with pytest.warns(UserWarning, match="flagged"):
        warned = [bool(verdict.warning) for verdict in bundle.stream(brighter)]
    assert (warned[0], warned[-1]) == (False, True)


@pytest.mark.parametrize(("shift", "warned"), [(0, (0, 0.05)), (-1.5, (0.9, 1)), (1.5, (0.9, 1))])
def test_how_often_drift_is_found(shift, warned):
    found = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        good = np.sort(random.normal(size=59))
        rate = RateRecord(value=0.05, low=0, high=0.12, events=2, samples=59, parts=59)
        monitor = DriftMonitor(good, good[-3], rate)
        found.append(any([monitor.add(score) for score in random.normal(shift, size=150)]))  # noqa: C419
    assert warned[0] <= np.mean(found) <= warned[1]


def test_drift_is_pointed_out(run, rows, cli):
    run_spot(run)
    export_spot()
    good = [f"img/{number}.png" for number in range(120) if number // 3 % 4]
    assert "Warning" not in score_spot(cli, *good)[2]
    for file in good:
        Image.open(file).point(lambda value: value + 30).save(file)
    assert "90 of 90 are flagged" in score_spot(cli, *good)[2]
