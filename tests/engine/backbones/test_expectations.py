"""A loaded network is refused if it expects other inputs, or another order of classes."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import oodbench
from oodbench_backbones.small import SmallCnn
from tests.conftest import scores_of, stripes


def test_a_checkpoint_must_say_how_it_was_normalised(run, toy):
    torch.save(SmallCnn().build((1, 8, 8), 3).state_dict(), "w.pt")
    toy["backbones"] = {"net": {"use": "small_cnn", "weights": "w.pt"}}
    with pytest.raises(oodbench.InputError, match=r"backbones.net: .*`mean: \[0\]` and `std: \[1\]`"):
        run("energy")
    assert not Path("out").exists()
    toy["backbones"]["net"] |= {"mean": [0], "std": [1]}
    assert not run("energy").failed


def trained(layers, pixels, labels, mean=0.0, std=1.0):
    torch.manual_seed(0)
    model = nn.Sequential(*layers())
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(100):
        optimiser.zero_grad()
        functional.cross_entropy(model((pixels / 255 - mean) / std), labels).backward()
        optimiser.step()
    return model.eval()


@pytest.mark.parametrize("norm", [nn.Identity, nn.BatchNorm2d])
def test_a_bare_module_that_expects_normalised_images(norm):
    def layers():
        return nn.Conv2d(1, 4, 3), norm(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2)

    labels = torch.arange(60) % 2
    noise = torch.randint(0, 60, (60, 1, 8, 8), generator=torch.Generator().manual_seed(0))
    pixels = (noise + 40 + 100 * labels.view(-1, 1, 1, 1)).byte()  # dark or bright
    normalised = trained(layers, pixels, labels, 0.5, 0.25)
    with pytest.raises(oodbench.InputError, match="seems to expect normalised images"):
        oodbench.fit("energy", normalised, (pixels, labels))
    declared = oodbench.ModuleBackbone(module=normalised, mean=(0.5,), std=(0.25,))
    expected = -normalised((pixels / 255 - 0.5) / 0.25).logsumexp(1).detach()
    np.testing.assert_allclose(oodbench.fit("energy", declared, (pixels, labels))(pixels), expected, atol=1e-3)
    raw = trained(layers, pixels, labels)
    expected = -raw(pixels / 255).logsumexp(1).detach()
    np.testing.assert_allclose(oodbench.fit("energy", raw, (pixels, labels))(pixels), expected, atol=1e-3)


def test_classes_in_another_order(run):
    data = stripes(90, [0, 2, 4], 9)
    pixels = torch.from_numpy(data["images"][:, None])
    shifted = (torch.from_numpy(data["labels"]) // 2 + 1) % 3
    model = trained(lambda: (nn.Flatten(), nn.Linear(64, 3)), pixels, shifted)
    with pytest.raises(oodbench.InputError, match=r"logit_order: \[1, 2, 0\]"):
        run("energy", backbones={"cnn": model})
    ordered = oodbench.ModuleBackbone(module=model, logit_order=(1, 2, 0))
    result = run("energy", "react", backbones={"cnn": ordered})
    assert result.record["backbones"][0]["accuracy"] == 1
    odd = torch.from_numpy(np.load("odd.npz")["images"][:, None]) / 255
    assert scores_of(result, "energy", "odd") == pytest.approx(-model(odd).logsumexp(1).detach().numpy(), abs=1e-4)
