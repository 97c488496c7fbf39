"""Classifiers as researchers bring them: whatever they return, their logits and features are the head's."""

import argparse
import collections
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from torch import nn
from torchvision import models

import oodbench
from oodbench.contract.grids import as_grid
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench.engine.backbones.network import Network
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import Experiment, sources_of
from oodbench_backbones.small import SmallCnn
from tests.conftest import scores_of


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


def network_of(module, shape=(1, 8, 8), classes=3, **options):
    return Network(oodbench.ModuleBackbone(module=module, **options), shape, classes).eval()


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


@pytest.mark.parametrize("sides", [(32, 32), (32, 48), (64, 64)])  # at 64 px the maps are 16×16×16
def test_swins_maps_have_their_channels_first(sides):
    swin = models.SwinTransformer([4, 4], 16, [1, 1], [2, 2], [4, 4], num_classes=3).eval()
    images = torch.rand(2, 3, *sides)
    maps = network_of(swin, (3, *sides)).maps(images, ["features.0", "features.1", "permute"])
    torch.testing.assert_close(maps["features.0"], swin.features[0](images).permute(0, 3, 1, 2))
    torch.testing.assert_close(maps["features.1"], swin.features[:2](images).permute(0, 3, 1, 2))
    assert maps["permute"].shape == (2, 32, sides[0] // 8, sides[1] // 8)


def test_convnexts_maps_stay_as_they_are():
    model = timm.create_model("test_convnext", num_classes=3).eval()
    width = model.stem[0].out_channels
    images = torch.rand(1, 3, 4 * width, 4 * width)
    maps = network_of(model, images.shape[1:]).maps(images, ["stages.0"])["stages.0"]
    assert maps.shape == (1, width, width, width)
    torch.testing.assert_close(maps, model.stages[0](model.stem(images)))


@pytest.mark.parametrize(("sides", "registers"), [((64, 64), 0), ((64, 96), 4)])
def test_tokens_become_timms_own_grid(sides, registers):
    vit = timm.create_model("test_vit", img_size=sides, reg_tokens=registers).eval()
    images = torch.rand(2, 3, *sides)
    tokens = network_of(vit, (3, *sides)).maps(images, ["blocks.1"])["blocks.1"]
    torch.testing.assert_close(as_grid(tokens, sides), vit.forward_intermediates(images, [1])[1][0])


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


class Options(dict):
    pass


def test_checkpoints_of_training_scripts():
    backbone = SmallCnn()
    plain, averaged = (backbone.build((1, 8, 8), 3).state_dict() for _ in range(2))
    extras = {"args": argparse.Namespace(out=Path("x")), "best": np.float64(1), "curve": np.ones(3), "code": Intruder()}
    extras |= {"counts": collections.defaultdict(list, a=[1]), "queue": collections.deque([1]), "seen": {Path("y")}}
    torch.save({"model_ema": averaged, "model": Options(plain), **extras}, file := Path("last.ckpt"))
    module = backbone.build((1, 8, 8), 3)
    for key, expected in ((None, plain), ("model_ema", averaged), ("model", plain)):
        (note,) = load_checkpoint(module, file, backbone.rename, key)
        assert f"'{key or 'model'}' is used" in note
        torch.testing.assert_close(module.state_dict(), expected, rtol=0, atol=0)
    assert not Path("touched").exists()
    with pytest.raises(oodbench.InputError, match="no weights under 'ema', only under 'model', 'model_ema'"):
        load_checkpoint(module, file, backbone.rename, "ema")
    torch.save(module, file)
    with pytest.raises(oodbench.InputError, match="Save the weights alone"):
        load_checkpoint(module, file, backbone.rename)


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


def test_a_checkpoint_in_a_list_with_a_spare_tensor():
    module = SmallCnn().build((1, 8, 8), 3)
    torch.save([module.state_dict() | {"temperature": torch.ones(1)}, {}, argparse.Namespace()], file := Path("a.pt"))
    assert "no place for temperature" in load_checkpoint(module, file, str)[0]
