"""Work that is cut into pieces gives torch's own results, and the same bits on any number of cores."""

import pytest
import torch
from torch import nn

import oodbench
from oodbench.engine import pieces
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.threads import cell_threads
from oodbench.engine.training.loop import Loop

CPU = torch.device("cpu")


class Network(nn.Module):
    """It has each operation that can be cut."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.images = nn.Sequential(
            nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.Conv2d(8, 8, 3, 2), nn.ConvTranspose2d(8, 4, 2)
        )
        self.head = nn.Linear(16, 5)

    def forward(self, images):
        tokens = self.images(images).flatten(2)
        likeness = (tokens @ tokens.transpose(1, 2)).flatten(1)
        return torch.addmm(likeness[:, :5], likeness, self.head.weight.T) + self.head(likeness)


@pytest.fixture
def counts(monkeypatch):
    """Makes any work count as large, and collects the number of pieces of each operation that was cut."""
    for name in ("LEAST_PIXELS", "LEAST_ROWS", "LEAST_WORK", "WORK_FOR_EACH_OPERATION"):
        monkeypatch.setattr(pieces, name, 1)
    found = {}
    in_pieces = pieces._side_by_side

    def counting(operation, arguments):
        found[operation.func] = len(arguments)
        return in_pieces(operation, arguments)

    monkeypatch.setattr(pieces, "_side_by_side", counting)
    return found


def gradients(network, images):
    network.zero_grad()
    outputs = network(images)
    outputs.square().mean().backward()
    return [outputs, *(parameter.grad for parameter in network.parameters())]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_outputs_and_gradients_are_torchs_own(counts, monkeypatch, layout):
    monkeypatch.setattr(pieces, "available_cores", lambda: 3)
    network = Network().double().to(memory_format=layout)
    images = torch.rand(21, 3, 12, 12).double().to(memory_format=layout)
    cutter = pieces.Pieces()
    with cell_threads(CPU):
        for _ in range(2):
            with cutter.of("a step"):
                cut = gradients(network, images)
    assert set(counts) == set(pieces._CUTS)
    torch.testing.assert_close(cut, gradients(network, images))


def test_training_and_scoring_do_not_depend_on_the_cores(counts, monkeypatch, tmp_path):
    images = torch.rand(40, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    accelerator = Accelerator("cpu")

    def scores_on(cores):
        monkeypatch.setattr(pieces, "available_cores", lambda: cores)
        network = Network()
        forward = accelerator.accelerate(network)
        training = oodbench.Training(steps=3, batch_size=20)
        with cell_threads(CPU):
            loop = Loop(network, lambda rows: forward(images[rows]).square().mean(), (40,), training, accelerator, 0)
            loop.run(None, None, tmp_path / str(cores), "")
            assert counts.pop(torch.ops.aten.convolution_backward.default) == 16
            counts.clear()
            with torch.no_grad():
                first, second = forward(images), forward(images)
        assert counts
        assert torch.equal(first, second)
        return first

    assert torch.equal(scores_on(1), scores_on(3))


def test_small_work_is_left_whole():
    cutter = pieces.Pieces()
    with cell_threads(CPU):
        cutter.compute("small", lambda: Network()(torch.rand(21, 3, 12, 12)))
        assert not isinstance(cutter.of("small"), pieces.TorchDispatchMode)
