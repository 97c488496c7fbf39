"""A detector that cannot be traced is refused, with the reason."""

from pathlib import Path

import pytest
import torch
from torch.nn import functional

from oodbench.line.onnx.tracing import _ForOnnx
from tests.support.line import PLUGIN, PLUGIN_OPTION, run_plates

ODD = """
class Moody(Brightest):
    def score(self, batch):
        return batch.images.mean((1, 2, 3)) * (2 if batch.images.mean() > 0.5 else 1)

class Lucky(Brightest):
    def score(self, batch):
        return batch.uniform()

class TwoFaced(Brightest):
    def score(self, batch):
        return batch.images.mean((1, 2, 3)) + (1 if type(batch.images) is torch.Tensor else 2)

@oodbench.hookimpl
def oodbench_detectors():
    return {"moody": Moody, "lucky": Lucky, "two_faced": TwoFaced}
"""


def test_refusals_give_the_reason(monkeypatch, cli):
    monkeypatch.setattr("tests.support.line.PLUGIN", PLUGIN + ODD)
    reasons = {"moody": "depend on the image's values", "lucky": "random numbers", "two_faced": "scores differ"}
    run_plates(*reasons)
    for name, reason in reasons.items():
        status, _, error = cli("export", "out", name, "--out", "b.ood", "--onnx", "b.onnx", *PLUGIN_OPTION)
        assert (status, reason in error, list(Path().glob("b.*"))) == (2, True, []), error


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("sides", [(7, 11), (40, 9), (23, 31)])
def test_antialiasing_is_spelt_out_as_torch_computes_it(mode, sides):
    images = torch.rand(2, 3, 23, 31, generator=torch.Generator().manual_seed(0))
    with _ForOnnx():
        spelt_out = functional.interpolate(images, sides, mode=mode, antialias=True)
    assert torch.allclose(spelt_out, functional.interpolate(images, sides, mode=mode, antialias=True), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"size": (40, 64)},
        {"size": (5, 7)},
        {"size": (40, 3)},
        {"size": 40, "align_corners": True},
        {"scale_factor": 2.5},
    ],
)
def test_a_heat_map_is_enlarged_as_torch_does_it(options):
    heat = torch.rand(2, 1, 5, 7, generator=torch.Generator().manual_seed(0))
    with _ForOnnx():
        spelt_out = functional.interpolate(heat, mode="bilinear", **options)
    assert torch.allclose(spelt_out, functional.interpolate(heat, mode="bilinear", **options), atol=1e-6)


def test_gelu_is_spelt_out_as_torch_computes_it():
    values = torch.linspace(-6, 6, 101)
    for layer in (torch.nn.GELU(), torch.nn.GELU("tanh")):
        with _ForOnnx():
            spelt_out = layer(values)
        assert torch.allclose(spelt_out, layer(values), atol=1e-6)
