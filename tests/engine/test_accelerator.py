"""What a CPU under Linux can tell about GPUs, macOS and Windows."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import oodbench
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.network import Network
from oodbench_posthoc.gram import row_sums
from oodbench_posthoc.logits import Msp
from tests.conftest import scores_of
from tests.support.apple_gpu import apple_gpu


def test_the_stand_in_refuses_what_the_gpu_would():
    with apple_gpu():
        there = torch.ones(2).to("mps")
        assert (there + 1).is_mps and not there.cpu().is_mps
        for fault in (there.double, there.numpy, lambda: there + torch.ones(2), lambda: torch.ones(2)[there > 0]):
            with pytest.raises((TypeError, RuntimeError), match="float64|GPU"):
                fault()


def test_an_apple_gpu_is_used_in_float32(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    with apple_gpu():
        assert Accelerator().hardware() == "Apple GPU, float32"
        assert Accelerator().place(nn.Linear(2, 2).double()).weight.dtype == torch.float32


ADAPTED = [f"pytorch_ood_{name}" for name in ("knn", "gram", "openmax", "vra")]


@pytest.mark.parametrize(
    ("devices", "names"),
    [
        (("mps", "cpu"), ["temperature_msp", "odin", "relative_mahalanobis", "vim", "gram", "dfm", *ADAPTED]),
        (("cpu", "mps"), ["mahalanobis", "gram"]),
    ],
)
def test_an_apple_gpu_and_the_cpu_give_the_same_scores(run, toy, stages, devices, names):
    """The second device scores with the fits of the first, as after a bundle has moved between machines."""
    toy["data"]["train"]["limit"] = 100
    toy["input"]["size"] = 32
    toy["data"]["test"]["limit"] = toy["data"]["ood"]["odd"]["limit"] = 9
    toy["backbones"] = {"net": {"use": "stages", "training": {"steps": 20, "batch_size": 16}}}
    with apple_gpu():
        fitted, reused = (run(*names, device=device, out=device, plugins=[stages]) for device in devices)
    assert fitted.failed == reused.failed == {}
    for name in names:
        expected = scores_of(fitted, name)
        assert scores_of(reused, name) == pytest.approx(expected, abs=1e-3 * np.abs(expected).max()), name


def test_scores_that_need_float64_get_it_on_an_apple_gpu():
    maps = 200 * torch.rand(2, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    with apple_gpu():
        confident = Msp().score(SimpleNamespace(logits=torch.tensor([[20.0, 0], [25, 0]], device="mps")))
        sums = row_sums(maps.to("mps"), 10).cpu()
    assert -1 < confident[1] < confident[0]
    assert torch.allclose(sums.double(), row_sums(maps, 10))


def test_the_head_runs_in_float32_under_bf16():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), head := nn.Linear(32, 3))
    nn.init.constant_(head.bias, 10)  # where bf16 has steps of 1/16
    network = Network(oodbench.ModuleBackbone(module=module), (1, 8, 8), 3).fused()
    with Accelerator("cpu", "bf16").autocast(), torch.no_grad():
        outputs = network.outputs(torch.rand(200, 1, 8, 8))
    assert torch.equal(outputs.features, outputs.features.bfloat16().float())
    assert torch.allclose(outputs.logits, head(outputs.features))
    assert len(outputs.logits.amax(1).unique()) > 190
