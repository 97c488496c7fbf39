"""A user's own module as a backbone."""

import copy

import numpy as np
import pytest
import torch

import oodbench
from tests.conftest import scores_of
from tests.plugins.backbones.support import own_model


def test_a_users_model_is_evaluated_and_left_alone(run):
    model = own_model()
    before = copy.deepcopy(model.state_dict())
    result = run(
        "msp",
        "react",
        "odin",
        {"use": "msp", "name": "again", "params": {"temperature": 1 + 1e-12}},
        backbones={"cnn": model},
    )
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    images = torch.tensor(np.load("odd.npz")["images"][:, None]) / 255
    expected = -model.eval()(images).softmax(1).amax(1).detach()
    assert scores_of(result, "msp", "odd") == pytest.approx(expected.numpy(), abs=1e-5)
    assert scores_of(result, "again") == pytest.approx(scores_of(result, "msp"), abs=1e-9)


def test_odin_steps_in_pixels(run):
    model, other = own_model(), own_model()
    other[0].weight.data *= 0.25
    backbones = {"a": oodbench.ModuleBackbone(module=model), "b": oodbench.ModuleBackbone(module=other, std=(0.25,))}
    params = {"epsilon": 0.05, "temperature": 1}
    result = run(
        *({"use": "odin", "name": name, "backbone": name, "params": params} for name in "ab"), backbones=backbones
    )
    assert scores_of(result, "a") == pytest.approx(scores_of(result, "b"), abs=1e-5)
