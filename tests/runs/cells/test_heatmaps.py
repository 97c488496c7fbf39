"""Pixel metrics are added and edited without computing a cell again."""

from pathlib import Path

import numpy as np
import pytest

from oodbench.runs.cells import heatmaps
from oodbench.stats.metrics.registry import BUILT_IN
from tests.conftest import prepared

PLUGIN = """
import oodbench

def hot(is_defect, heat, is_counted):
    return {factor} * heat[is_defect].mean()

@oodbench.hookimpl
def oodbench_metrics():
    return {{"hot": oodbench.Metric(hot, "Heat on defects", reads="heat_maps")}}
"""
DETECTOR = {"use": "autoencoder", "params": {"training": {"steps": 2}}}


def test_a_plugin_adds_and_edits_a_pixel_metric(run, rows, cli):
    plain = run(DETECTOR)
    values = []
    for factor in (1, 2):
        Path("hot.py").write_text(PLUGIN.format(factor=factor))
        result = run(DETECTOR, plugins=["hot.py"], overrides={"metrics": ["hot"]})
        assert result.record["cells_run"] == 0
        assert result.table("aupro").equals(plain.table("aupro"))
        values.append(result.table("hot").loc["autoencoder", "test"])
    assert values[1] == pytest.approx(2 * values[0])
    assert values[0] > 0
    assert cli("report", "out")[0] == 0  # without the plugin
    text = Path("out/leaderboard.md").read_text("utf-8")
    assert "| Heat on defects ↑ |" in text
    assert f"| {100 * values[1]:.2f} |" in text


def test_a_cell_keeps_the_built_in_metrics_until_their_code_changes(toy, rows):
    fold = prepared(toy).folds[0]
    arrays = {"maps/test": fold.tests["test"].masks.read()[:, 0].astype(np.float32)}
    info = heatmaps.measure(fold, arrays)
    perfect = pytest.approx({"pixel_auroc": 1, "aupro": 1})
    assert info["pixel_metrics"] == perfect
    marked = {"pixel_auroc": 0.5, "aupro": 0.5}
    info["pixel_metrics"] = marked
    assert heatmaps.pixel_metrics(fold, arrays, info, BUILT_IN) == marked
    assert heatmaps.pixel_metrics(fold, arrays, info | {"pixel_code": "older"}, BUILT_IN) == perfect
