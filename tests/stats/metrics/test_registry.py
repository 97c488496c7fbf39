"""Loading plugins' metrics, and what is said of faulty ones."""

from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench.registry import Registry
from oodbench.stats.metrics.registry import BUILT_IN, load_metrics, measure
from tests.stats.support import IS_OOD, noisy


def load(offered, name="mine"):
    Path("mine.py").write_text(
        f"import oodbench\n@oodbench.hookimpl\ndef oodbench_metrics():\n    return {{'mine': {offered}}}\n"
    )
    return load_metrics([name], Registry(["mine.py"]))[name]


def test_a_bare_function_claims_no_direction_or_unit():
    metric = load("lambda is_ood, score: score.max()")
    assert (metric.title, metric.reads, metric.higher_is_better, metric.percent) == ("mine", "scores", None, False)
    assert metric.function(IS_OOD, np.arange(3)) == 2


@pytest.mark.parametrize(
    ("offered", "name", "message"),
    [
        ("max", "mime", "unknown metric 'mime'. Did you mean 'mine'"),
        ("max", "aurok", "Did you mean 'auroc'"),
        ("3", "mine", "neither a function nor"),
        ("oodbench.Metric(max, interval='delong')", "mine", "must be 'bootstrap' or None"),
        ("lambda is_ood, score: 1 / 0", "mine", "the metric 'mine' failed: ZeroDivisionError"),
    ],
)
def test_faults_name_the_metric(offered, name, message):
    with pytest.raises(oodbench.InputError, match=message):
        load(offered, name).function(IS_OOD, noisy(0))


def test_a_metric_cannot_read_what_no_run_has():
    with pytest.raises(ValueError, match="heat_maps, not 'pixels'"):
        oodbench.Metric(max, reads="pixels")


def test_a_metric_that_is_not_defined_is_left_out():
    assert list(measure(BUILT_IN, "mistakes", np.zeros(3, bool), np.arange(3.0))) == ["aurc", "excess_aurc"]
