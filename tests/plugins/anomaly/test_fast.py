"""`patch_fast`, on a small network with ResNet-18's layers."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, strategies

import oodbench
from oodbench.protocol.loading import load as load_protocol
from oodbench.registry import Registry
from oodbench.runs.experiment.backbone_choice import choose_backbones
from oodbench.runs.experiment.rows import expand
from oodbench_anomaly.layout import PatchLayout
from oodbench_backbones.pretrained import FastResNet18
from tests.support.line import SPOT, export, load, plate, run_plates


def test_it_finds_a_spot_and_its_onnx_file_agrees():
    """These sides leave a part of a block over in each layer."""
    result = run_plates({"use": "patch_fast", "backbone": "net"}, size=[42, 70])
    assert result.table().loc["patch_fast", "test"] == 1
    export("patch_fast", "a.ood", onnx="a.onnx")
    (verdict,) = load("a.ood").verdicts([plate(300, SPOT)])
    assert verdict.verdict == "bad"
    assert load("a.onnx").score([plate(300, SPOT)])["score"][0] == pytest.approx(verdict.score, rel=0.05)
    assert verdict.heat.max(0).argmax() == pytest.approx(
        48, abs=14
    )  # the spot's column at the input's size, and a cell


def test_its_members_read_its_own_backbone_beside_a_full_size_one(toy):
    content = toy | {"backbones": {"full": {"use": "imagenet_resnet18"}}, "detectors": ["patch_fast"]}
    protocol = load_protocol(content, {}).protocol
    _, (row,) = choose_backbones(protocol, expand(protocol, Registry(), Path(), {}), ())
    assert [member.backbones for member in row.detector.members] == [("fast_resnet18",)] * 2


@given(strategies.integers(1, 4096), strategies.integers(1, 4096))
def test_its_backbone_sees_a_bounded_number_of_pixels_and_never_enlarges(height, width):
    sides = FastResNet18().sides_for(height, width) or (height, width)
    assert sides[0] <= height
    assert sides[1] <= width
    assert 0.75 * min(height * width, 256**2) <= sides[0] * sides[1] <= 1.05 * 256**2


def test_its_backbone_keeps_the_proportions_unless_it_has_a_size():
    assert FastResNet18().sides_for(500, 2000) == (128, 512)
    assert FastResNet18(size=320).sides_for(500, 2000) == (320, 320)


def test_pooled_layers_are_the_means_of_their_blocks():
    maps = {"coarse": torch.rand(2, 3, 3, 5), "fine": torch.rand(2, 4, 11, 18)}
    batch = oodbench.Batch(torch.arange(2), {"maps": maps})
    joined = PatchLayout(layers=("coarse", "fine"), pool=True).joined_maps(batch)
    padded = np.pad(maps["fine"].numpy(), [(0, 0), (0, 0), (0, 1), (0, 2)], constant_values=np.nan)
    expected = np.nanmean(padded.reshape(2, 4, 3, 4, 5, 4), axis=(3, 5))
    assert joined[:, 3:].numpy() == pytest.approx(expected, abs=1e-6)
    assert torch.equal(joined[:, :3], maps["coarse"])
