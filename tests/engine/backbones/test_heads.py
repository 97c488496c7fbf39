"""Classifiers as researchers bring them: whatever they return, their logits and features are the head's."""

import argparse
from pathlib import Path

import pytest
import timm
import torch
from torch import nn

import oodbench
from oodbench.engine.accelerator import Accelerator
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import Experiment, sources_of
from tests.conftest import scores_of
from tests.engine.backbones.support import network_of


class Net(nn.Module):
    """`unused` is registered last, where a search by name would take it for the head."""

    def __init__(self, ending, outputs=3):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.fc = nn.Sequential(nn.Flatten(), nn.Linear(64, 6)), nn.Linear(6, outputs)
        self.other, self.unused, self.ending = nn.Linear(6, 4), nn.Linear(6, outputs), ending

    def forward(self, images):
        features = self.body(images)
        return self.ending(self, self.fc(features), features)


IMAGES = torch.rand(5, 1, 8, 8, generator=torch.Generator().manual_seed(1))
ENDINGS = {
    "plain": lambda net, logits, features: logits,
    "softmax": lambda net, logits, features: logits.softmax(1),
    "log-softmax": lambda net, logits, features: logits.log_softmax(1),
    "sigmoid in place": lambda net, logits, features: logits.sigmoid_(),
    "logits first": lambda net, logits, features: (logits, features),
    "features first": lambda net, logits, features: [features, logits],
    "a projection too": lambda net, logits, features: (net.other(features), logits),
    "a dictionary": lambda net, logits, features: {"logits": logits, "aux": net.unused(features)},
    "other keys": lambda net, logits, features: {"embedding": features, "out": logits},
    "an object": lambda net, logits, features: argparse.Namespace(logits=logits),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_head_is_found(ending):
    net = Net(ENDINGS[ending])
    network = network_of(net)
    outputs = network.outputs(IMAGES)
    torch.testing.assert_close(outputs.features, net.body(IMAGES))
    for logits in (outputs.logits, network(IMAGES), network.fused()(IMAGES), network.head(outputs.features)):
        torch.testing.assert_close(logits, net.fc(net.body(IMAGES)))


def test_two_possible_heads_need_a_name():
    net = Net(lambda net, logits, features: (net.unused(features), logits))
    with pytest.raises(oodbench.InputError, match="'unused' and 'fc'"):
        network_of(net)(IMAGES)
    torch.testing.assert_close(network_of(net, head="fc")(IMAGES), net.fc(net.body(IMAGES)))
    for name, message in (("fcc", "no layer 'fcc'"), ("other", "'other' does not turn")):
        with pytest.raises(oodbench.InputError, match=message):
            network_of(net, head=name)(IMAGES)


def test_what_a_model_cannot_give_is_skipped(run):
    def outcome(ending, **options):
        backbone = oodbench.ModuleBackbone(module=Net(ending), **options)
        rows = run("energy", "react", "knn", backbones={"cnn": backbone}).record["rows"]
        assert all("`head`" in row["reason"] for row in rows if row["status"] != "ok")
        return [row["status"] for row in rows]

    assert outcome(lambda net, logits, features: logits / 2) == ["ok", "skipped", "ok"]
    assert outcome(lambda net, logits, features: (logits / 2).softmax(1)) == ["skipped", "skipped", "ok"]
    assert outcome(lambda net, logits, features: (logits / 2).softmax(1), head="fc") == ["ok", "ok", "ok"]


@pytest.mark.parametrize("ending", [lambda _, z, __: z, lambda _, z, __: z.sigmoid()[:, 0]])
def test_one_logit_is_two_classes(ending):
    net = Net(ending, outputs=1)
    network = network_of(net, classes=2)
    torch.testing.assert_close(network(IMAGES).softmax(1)[:, 1], net.fc(net.body(IMAGES)).sigmoid()[:, 0])
    torch.testing.assert_close(network.head(network.features(IMAGES)), network(IMAGES))


def test_a_convolution_as_the_head():
    module = nn.Sequential(nn.Conv2d(1, 5, 3), nn.AdaptiveAvgPool2d(1), nn.Conv2d(5, 3, 1), nn.Flatten())
    network = network_of(module)
    torch.testing.assert_close(network.head(network.features(IMAGES)), module(IMAGES))


def test_looking_for_the_head_changes_nothing():
    module = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64), nn.Dropout(), nn.Linear(64, 3))
    network, state = network_of(module).train(), torch.get_rng_state()
    assert network.find_head().layer == "3"
    assert all(layer.training for layer in network.modules())
    assert not network.module[1].num_batches_tracked
    assert torch.equal(state, torch.get_rng_state())


def test_a_plugins_own_head_and_access_keep_their_meaning(run, toy):
    Path("own.py").write_text(
        "import dataclasses, oodbench\n"
        "from torch import nn\n"
        "@dataclasses.dataclass\n"
        "class Own(oodbench.Backbone):\n"
        "    head: int = 4\n"
        "    def build(self, shape, classes):\n"
        "        return nn.Sequential(nn.Flatten(), nn.Linear(64, self.head), nn.Linear(self.head, classes))\n"
        "    def access(self):\n"
        "        return {'labels', 'pretrained'}\n"
        "@oodbench.hookimpl\n"
        "def oodbench_backbones():\n"
        "    return {'own': Own}\n"
    )
    toy["backbones"] = {"net": {"use": "own", "head": 7, "access": ["outliers"], "training": {"steps": 2}}}
    result = run("knn", plugins=["own.py"])
    assert len(scores_of(result, "knn")) == 100
    assert result.record["rows"][0]["access"] == ["labels", "outliers", "pretrained"]


def test_a_module_from_python_is_the_default_backbone(toy):
    toy |= {"version": 1, "backbones": {}}
    toy["detectors"] = [
        {"use": "knn"},
        {"use": "patch_gaussian", "params": {"layers": ["body"]}},
        {"use": "anomaly_dino"},
    ]
    given = {"net": oodbench.ModuleBackbone(module=Net(ENDINGS["plain"]))}
    sources = sources_of(Registry(), Path(), True)
    experiment = Experiment(Protocol(**toy), Registry(), sources, Accelerator("cpu"), given_backbones=given)
    assert [row.backbones for row in experiment.rows] == [["net"], ["net"], ["dinov2"]]


def test_an_embedding_is_not_taken_for_the_logits():
    with pytest.raises(oodbench.InputError, match="'body.1' and another, which may be its logits"):
        network_of(Net(lambda net, logits, features: (logits / 2, features)))(IMAGES)


def test_a_gate_is_not_taken_for_the_head():
    extractor = timm.create_model("seresnet18", num_classes=0)
    with pytest.raises(oodbench.InputError, match="set that to false if it returns features"):
        oodbench.fit("knn", extractor, torch.rand(2, 3, 32, 32), k=1)
