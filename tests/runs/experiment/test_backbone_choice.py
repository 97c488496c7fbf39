"""Which backbones a row and its members read. No backbone is built, so no weights are needed."""

from pathlib import Path

import pytest

import oodbench
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry
from oodbench.runs.experiment.backbone_choice import choose_backbones
from oodbench.runs.experiment.rows import expand

PLUGIN = """
from dataclasses import dataclass
import oodbench

@dataclass
class MadeFor(oodbench.Detector):
    layers: tuple[str, ...] = ("block",)
    k: int = 1
    needs = {"features"}
    default_backbone = {"use": "dinov2", "size": None}
    backbone_parameters = {"layers"}

@dataclass
class MadeForAnother(MadeFor):
    default_backbone = {"use": "resnet"}

@dataclass
class Pixels(oodbench.Detector):
    needs = {"images"}

@dataclass
class Holder(oodbench.CompositeDetector):
    pass

@oodbench.hookimpl
def oodbench_detectors():
    return {"made_for": MadeFor, "made_for_another": MadeForAnother, "pixels": Pixels, "holder": Holder}
"""
CNN = {"cnn": {"use": "small_cnn"}}
WITH_LAYERS = {"use": "made_for", "params": {"layers": ["conv1"]}}


def holder(*members, **entry):
    return {"use": "holder", "params": {"members": list(members)}, **entry}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    file = tmp_path_factory.mktemp("plugin") / "made_for.py"
    file.write_text(PLUGIN)
    return Registry([file])


@pytest.fixture
def choose(toy, registry):
    """Returns the protocol as a run records it, and its rows, for the toy protocol with these keys."""

    def call(**keys):
        protocol = Protocol.model_validate(toy | keys)
        chosen, rows = choose_backbones(protocol, expand(protocol, registry, Path(), {}), ())
        return chosen.model_dump(mode="json"), rows

    return call


def read_by_members(row):
    return [list(member.backbones) for member in row.detector.members]


def test_a_default_backbone_is_added_once_and_recorded(choose):
    detectors = [holder("made_for", "knn", {"use": "made_for", "params": {"k": 2}}, "pixels")]
    detectors += [{"use": "made_for"}, {"use": "msp"}]
    recorded, rows = choose(backbones=CNN, detectors=detectors)
    assert read_by_members(rows[0]) == [["dinov2"], ["cnn"], ["dinov2"], []]
    assert [row.backbones for row in rows] == [["dinov2", "cnn"], ["dinov2"], ["cnn"]]
    assert recorded["backbones"] == CNN | {"dinov2": {"use": "dinov2", "size": None}}
    assert recorded["default_backbone"] == "cnn"


@pytest.mark.parametrize(
    ("backbones", "entry", "expected"),
    [
        ({}, holder("made_for", "knn"), [["dinov2"], ["dinov2"]]),
        ({}, holder("made_for", "made_for_another"), [["dinov2"], ["resnet"]]),
        ({}, holder(WITH_LAYERS, "pixels"), [["dinov2"], []]),
        (CNN, holder("made_for", "knn"), [["dinov2"], ["cnn"]]),
        (CNN, holder("made_for", "pixels"), [["dinov2"], []]),
        (CNN, holder(WITH_LAYERS, "made_for"), [["cnn"], ["dinov2"]]),
        (CNN, holder({"use": "made_for", "backbone": "cnn"}, "made_for"), [["cnn"], ["dinov2"]]),
        (CNN, holder("made_for", "pixels", backbone="cnn"), [["cnn"], []]),
        (CNN, holder(holder("made_for", "pixels"), "knn"), [["dinov2"], ["cnn"]]),
        ({"mine": {"use": "dinov2"}}, holder("made_for", "knn"), [["mine"], ["mine"]]),
        ({"dinov2": {"use": "small_cnn"}}, holder("made_for", "knn"), [["dinov2 (default)"], ["dinov2"]]),
    ],
)
def test_members_read_the_same_backbones_when_the_row_is_built_again(choose, backbones, entry, expected):
    recorded, (row,) = choose(backbones=backbones, detectors=[entry])
    assert read_by_members(row) == expected
    recorded["backbones"] = {name: recorded["backbones"][name] for name in row.backbones}  # as export narrows it
    recorded_again, (again,) = choose(**recorded)
    assert read_by_members(again) == expected
    assert recorded_again["backbones"] == recorded["backbones"]


def test_a_row_with_its_own_layers_keeps_the_users_backbone(choose):
    recorded, (row,) = choose(backbones=CNN, detectors=[WITH_LAYERS])
    assert (row.backbones, recorded["backbones"]) == (["cnn"], CNN)


@pytest.mark.parametrize(
    ("backbones", "entry", "message"),
    [
        ({}, holder("pixels", "knn"), "members.1.backbone: knn needs a backbone"),
        (CNN | {"other": {"use": "resnet"}}, holder("knn", "pixels"), "members.0.backbone: say which one it uses"),
        (CNN, holder({"use": "knn", "backbone": "cnm"}), "members.0.backbone: there is no backbone 'cnm'"),
        (CNN, holder("pixels", backbone="cnn"), "holder.backbone: holder uses no backbone"),
    ],
)
def test_a_choice_that_cannot_be_made_names_its_key(choose, backbones, entry, message):
    with pytest.raises(oodbench.InputError, match=message):
        choose(backbones=backbones, detectors=[entry])


@pytest.mark.parametrize("names", [("anomaly_dino", "dinomaly"), ("dinomaly", "anomaly_dino")])
def test_each_detector_gets_its_own_default_whatever_their_order(choose, names):
    recorded, rows = choose(backbones={}, detectors=[{"use": name} for name in names])
    has_registers = {row.name: "registers" in recorded["backbones"][row.backbones[0]] for row in rows}
    assert has_registers == {"anomaly_dino": False, "dinomaly": True}


def test_entries_of_one_title_are_each_recorded(choose):
    entries = [{"use": "made_for", "sweep": {"k": [1, 2]}}, {"use": "made_for", "sweep": {"k": [3, 4]}}]
    recorded, _ = choose(backbones=CNN, detectors=entries)
    assert [(entry["sweep"]["k"], entry["backbone"]) for entry in recorded["detectors"]] == [
        ([1, 2], ["dinov2"]),
        ([3, 4], ["dinov2"]),
    ]
