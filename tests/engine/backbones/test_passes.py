"""A pass on a CPU gives a module's own results: by any route, in any company and on any number of cores."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from oodbench.data.decoding import in_memory
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones import graph, passes
from oodbench.engine.backbones.network import FEATURES, LOGITS, Network
from oodbench.engine.backbones.passes import Pass, joined
from oodbench_backbones.resnets import CifarResNet
from tests.engine.backbones.support import SmallNet, network_of
from tests.plugins.backbones.support import unsettled

SHAPE = (3, 32, 32)
PIXELS = np.random.default_rng(0).integers(0, 256, (70, *SHAPE), dtype=np.uint8)
PIXELS[40:] //= 8  # dark ones, which come after the first batch
SAMPLES = in_memory(PIXELS, list(map(str, range(len(PIXELS)))))
OUTPUTS = (FEATURES, LOGITS)
FEW = 100  # samples in a run
MANY = 10**12


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def pass_of(network, names):
    network.eval().requires_grad_(False).find_head()
    return Pass(network, SHAPE, Accelerator("cpu"), names)


def results_of(one_pass, expected, samples=SAMPLES):
    (passed,) = joined(one_pass.over(samples, "", expected))
    assert passed.hashes.tolist() == samples.hashes.tolist()
    return passed.results


@pytest.mark.parametrize("expected", [FEW, MANY])
@pytest.mark.parametrize("names", [OUTPUTS, ("layer2", "layer1.0.conv1"), ("layer2", *OUTPUTS)])
def test_results_are_the_modules_own_in_any_company_on_any_cores(monkeypatch, expected, names):
    network = unsettled(Network(CifarResNet(depth=8, size=24), SHAPE, 5))
    one_pass = pass_of(network, names)
    alone = results_of(one_pass, expected)
    assert bool(one_pass._graph) == (expected == MANY)
    torch.testing.assert_close(alone, network.results(torch.from_numpy(PIXELS) / 255, names), rtol=1e-4, atol=1e-5)

    monkeypatch.setattr(passes, "available_cores", lambda: 3)
    order = np.random.default_rng(0).permutation(len(SAMPLES))[:67]
    spread = results_of(one_pass, expected, SAMPLES[order])
    assert all(torch.equal(spread[name], alone[name][order]) for name in names)


def brightens_dark_images(pooled):
    return torch.stack([one * 2 if one.sum() < 0.9 else one for one in pooled.flatten(1)])


def through_numpy(pooled):
    return torch.from_numpy(np.sqrt(pooled.flatten(1).detach().numpy()))


def differs_when_traced(pooled):
    return pooled.flatten(1) + torch.jit.is_tracing()


def clamps_dark_images(view):
    """Returns a step that works in place on this view of a tensor, and that changes nothing in the first batch."""

    def step(pooled):
        sums = pooled.sum(1).repeat(1, 6, 1)
        view(sums).clamp_(min=0.1)
        return sums.flatten(1)

    return step


@pytest.mark.parametrize(
    ("middle", "is_a_graph"),
    [
        (nn.Flatten(), True),
        (torch.squeeze, True),
        (lambda pooled: nn.functional.dropout(pooled.flatten(1)), True),
        (brightens_dark_images, False),
        (lambda pooled: (pooled + 1).relu_().add_(pooled).flatten(1), True),
        (clamps_dark_images(lambda sums: sums.unbind(1)[0]), False),
        (clamps_dark_images(lambda sums: sums.data), False),
        (through_numpy, False),
        (differs_when_traced, False),
    ],
)
def test_an_odd_module_stays_right(monkeypatch, middle, is_a_graph):
    monkeypatch.setattr(passes, "available_cores", lambda: 3)
    network = network_of(SmallNet(middle), SHAPE, 4)
    one_pass = pass_of(network, OUTPUTS)
    torch.testing.assert_close(results_of(one_pass, MANY), network.results(torch.from_numpy(PIXELS) / 255, OUTPUTS))
    assert bool(one_pass._graph) == is_a_graph
    assert one_pass._route(SAMPLES, MANY).is_spread == is_a_graph  # a user's own code never runs in two threads


def test_a_modules_hooks_see_every_batch():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    seen = []
    module[0].register_forward_hook(lambda _layer, given, _output: seen.append(len(given[0])))
    results_of(pass_of(network_of(module, SHAPE, head=False), OUTPUTS), MANY)
    assert seen[-2:] == [64, 64]


def test_a_network_without_a_head_becomes_a_graph_and_can_be_copied():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    one_pass = pass_of(network_of(module, SHAPE, head=False), OUTPUTS)
    results = results_of(one_pass, MANY)
    assert one_pass._graph and results[LOGITS].shape == (70, 0)
    torch.testing.assert_close(results_of(copy.deepcopy(one_pass), FEW), results)


def test_torch_takes_over_where_the_exporter_is_gone(monkeypatch):
    monkeypatch.setattr(graph.torch.onnx, "export", None)
    one_pass = pass_of(unsettled(Network(CifarResNet(depth=8), SHAPE, 5)), OUTPUTS)
    assert torch.equal(results_of(one_pass, MANY)[LOGITS], results_of(copy.deepcopy(one_pass), FEW)[LOGITS])
