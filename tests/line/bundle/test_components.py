"""A bundle names its components, and says which plugin a missing one is from."""

from pathlib import Path

import pytest

import oodbench
from oodbench.line.bundle.components import build_component
from oodbench.line.bundle.record import ComponentRecord
from oodbench.registry import Registry
from tests.line.export.support import SPOT


def test_a_missing_member_names_its_plugin(run):
    Path("spot.py").write_text(SPOT)
    run({"use": "combined", "params": {"members": ["spot", "energy"]}}, plugins=["spot.py"])
    oodbench.export("out", "combined", "b.ood", plugins=["spot.py"], quiet=True)
    oodbench.load("b.ood", plugins=["spot.py"]).close()
    with pytest.raises(oodbench.InputError, match="needs the detector 'spot' from spot.py. Pass that file"):
        oodbench.load("b.ood")


def test_backbone_parameters_open_under_the_names_that_earlier_releases_stored(tmp_path):
    params = {
        "head_choice": False,
        "added_access": ["pretrained"],
        "trained_by": None,
        "checkpoint_key": None,
        "logit_order": None,
    }
    record = ComponentRecord(use="small_cnn", provider="oodbench", params=params)
    backbone = build_component("backbones", record, Registry(), tmp_path)
    assert not backbone.has_head()
    assert backbone.added_access == ("pretrained",)
