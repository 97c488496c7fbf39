"""Checkpoints with foreign objects in them, or from before torch 1.6."""

import argparse
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import oodbench
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench_backbones.resnets import CifarResNet
from tests.plugins.backbones.support import SHAPE, unsettled


def test_checkpoints_as_users_bring_them(tmp_path, monkeypatch):
    backbone, images = CifarResNet(depth=8), torch.rand(2, *SHAPE)
    source = unsettled(backbone.build(SHAPE, 10))
    state = source.state_dict()
    save_file({f"model.{key}": value for key, value in state.items()}, "a.safetensors")
    renamed = {f"module.{key.replace('fc.', 'linear.')}": value for key, value in state.items()}
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save({"epoch": 3, "state_dict": renamed, "optimizer": {"state": {0: {"step": torch.ones(1)}}}}, "b.th")
    for name in ("a.safetensors", "b.th"):
        load_checkpoint(loaded := backbone.build(SHAPE, 10).eval(), tmp_path / name, backbone.rename)
        assert torch.equal(loaded(images), source(images))
    for content, message in (
        ({key: value for key, value in state.items() if key != "bn1.bias"}, "lacks bn1.bias"),
        (CifarResNet(depth=14).build(SHAPE, 10).state_dict(), "no place"),
        (backbone.build(SHAPE, 7).state_dict(), "another shape for fc.weight"),
        ({"options": argparse.Namespace()}, "cannot be loaded safely"),
    ):
        torch.save(content, "bad.pt")
        with pytest.raises(oodbench.InputError, match=message):
            load_checkpoint(loaded, tmp_path / "bad.pt", backbone.rename)


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_checkpoints_from_before_torch_1_6(tmp_path):
    backbone = CifarResNet(depth=8)
    state = unsettled(backbone.build(SHAPE, 10)).state_dict(keep_vars=True)
    state["fc.weight"], state["fc.bias"] = torch.rand(70, 10)[6:].T, torch.rand(20).half()[::2]
    content = {"state_dict": state, "options": argparse.Namespace(lr=1), "best": np.float64(1), "code": Intruder()}
    torch.save(content, file := tmp_path / "old.th", _use_new_zipfile_serialization=False)
    load_checkpoint(loaded := backbone.build(SHAPE, 10), file, backbone.rename)
    torch.testing.assert_close(loaded.state_dict(), state, rtol=0, atol=0, check_dtype=False)
    assert not Path("touched").exists()
    for damaged in (file.read_bytes()[:-9], b"<html>"):
        file.write_bytes(damaged)
        with pytest.raises(oodbench.InputError, match="is damaged"):
            load_checkpoint(loaded, file, backbone.rename)
