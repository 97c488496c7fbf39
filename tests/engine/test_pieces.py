"""Work that is cut into pieces gives torch's own results, and the same bits on any number of cores."""

import pytest
import torch
from torch import nn

import oodbench
from oodbench.engine import pieces
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.threads import cell_threads
from oodbench.engine.training.loop import Loop
from tests.support.cores import with_cores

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
    """Makes any work count as large, and collects the number of pieces of each way in which an operation was cut."""
    for name in ("LEAST_PIXELS", "LEAST_ROWS", "LEAST_WORK", "WORK_FOR_EACH_OPERATION"):
        monkeypatch.setattr(pieces, name, 1)
    found = {}
    in_pieces = pieces._in_pieces

    def counting(arguments, cut, count):
        found[cut.arguments, cut.summed, arguments[cut.arguments[0]].ndim] = count
        return in_pieces(arguments, cut, count)

    monkeypatch.setattr(pieces, "_in_pieces", counting)
    return found


def gradients(network, images):
    network.zero_grad()
    outputs = network(images)
    outputs.square().mean().backward()
    return [outputs, *(parameter.grad for parameter in network.parameters())]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_outputs_and_gradients_are_torchs_own(counts, monkeypatch, layout):
    with_cores(monkeypatch, 3)
    network = Network().double().to(memory_format=layout)
    images = torch.rand(21, 3, 12, 12).double().to(memory_format=layout)
    cutter = pieces.Pieces()
    with cell_threads(CPU):
        for _ in range(2):
            with cutter.of("a step"):
                cut = gradients(network, images)
    assert len(counts) == 6  # each operation, and `addmm` with either kind of bias
    torch.testing.assert_close(cut, gradients(network, images))


def test_training_and_scoring_do_not_depend_on_the_cores(counts, monkeypatch, tmp_path):
    images = torch.rand(40, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    accelerator = Accelerator("cpu")

    def scores_on(cores):
        with_cores(monkeypatch, cores)
        network = Network()
        forward = accelerator.accelerate(network)
        training = oodbench.Training(steps=3, batch_size=20)
        with cell_threads(CPU):
            loop = Loop(network, lambda rows: forward(images[rows]).square().mean(), (40,), training, accelerator, 0)
            loop.run(None, None, tmp_path / str(cores), "")
            assert max(counts.values()) == 16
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
