"""When a measured figure confirms the card, when it is worse, and when it rests on too few parts."""

import numpy as np
import pytest

from oodbench.line.bundle.record import AurocRecord, RateRecord
from oodbench.line.upkeep.findings import overall
from oodbench.line.upkeep.rate_checks import MOST_MISSES, AurocCheck, RateCheck
from oodbench.stats.thresholds.rules import rate_of


def rate(events, parts):
    return RateRecord(**rate_of(np.arange(parts) < events, np.arange(parts)))


def auroc(value, low, high):
    return AurocRecord(value=value / 100, ci_low=low / 100, ci_high=high / 100)


@pytest.mark.parametrize(
    ("measured", "card", "finding"),
    [
        ((73, 62, 82), (95, 85, 99), "worse"),
        ((88, 70, 96), (95, 85, 99), "too few to tell"),
        ((93, 86, 97), (95, 85, 99), "as promised"),
        ((73, 62, 82), (95, 60, 100), "worse"),
        ((50, 10, 90), (95, 60, 100), "too few to tell"),
    ],
)
def test_the_auroc(measured, card, finding):
    assert AurocCheck(auroc(*measured), auroc(*card)).finding == finding


@pytest.mark.parametrize(
    ("measured", "card", "finding"),
    [
        ((2, 50), (2, 40), "as promised"),
        ((0, 5), (2, 40), "too few to tell"),
        ((0, 50), (2, 400), "too few to tell"),
        ((20, 50), (2, 40), "worse"),
        ((7, 8), (1, 4), "worse"),
        ((10, 100), (0, 20), "as promised"),
        ((22, 25), None, "worse"),
        ((7, 8), None, "too few to tell"),
        ((2, 25), None, "as promised"),
        (None, (2, 40), "too few to tell"),
    ],
)
def test_a_rate(measured, card, finding):
    check = RateCheck("Misses", measured and rate(*measured), card and rate(*card), limit=MOST_MISSES)
    assert check.finding == finding


def test_only_deciding_figures_must_be_confirmed():
    assert overall(["as promised"], further=["too few to tell"]) == "as promised"
    assert overall(["as promised", "too few to tell"], further=[]) == "too few to tell"
    assert overall(["too few to tell"], further=["worse"]) == "worse"
