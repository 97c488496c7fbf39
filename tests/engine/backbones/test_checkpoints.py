"""Checkpoints as users bring them give the right weights, and run no code."""

import argparse
import collections
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import oodbench
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench_backbones.small import SmallCnn
from tests.engine.backbones.support import SmallNet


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


def test_a_checkpoint_in_a_list_with_a_spare_tensor():
    module = SmallCnn().build((1, 8, 8), 3)
    torch.save([module.state_dict() | {"temperature": torch.ones(1)}, {}, argparse.Namespace()], file := Path("a.pt"))
    assert "no place for temperature" in load_checkpoint(module, file, str)[0]


@pytest.mark.parametrize("wrapper", ["_orig_mod", "module", "_fsdp_wrapped_module._checkpoint_wrapped_module"])
def test_wrappers_inside_the_names_of_a_checkpoint(wrapper):
    weights = {name: tensor + 1 for name, tensor in SmallNet().state_dict().items()}
    torch.save({f"module.{name.replace('body.', f'body.{wrapper}.')}": t for name, t in weights.items()}, "w.pt")
    plain = SmallNet()
    parallel = nn.DataParallel(SmallNet(), [])
    for module in (plain, parallel):
        load_checkpoint(module, Path("w.pt"), str)
    torch.testing.assert_close(plain.state_dict(), weights)
    torch.testing.assert_close(parallel.module.state_dict(), weights)
