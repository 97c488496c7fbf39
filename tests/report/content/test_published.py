"""Published figures beside those of a run."""

import yaml

from tests.report.support import ROOT


def test_the_thesis_figures_stand_beside_its_own_method_alone():
    published = yaml.safe_load((ROOT / "protocols/cifar10_airplane.yaml").read_text("utf-8"))["published"]
    assert {entry["detector"] for entry in published if "detector" in entry} == {"cdm"}
