"""Scoring leaves the caller's random generators as they were."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from torch import nn

import oodbench
from oodbench.engine.seeding import seeded


def test_work_on_the_cpu_seeds_no_gpu():
    model = nn.Linear(5, 3)
    rows = torch.randn(20, 5)
    state = torch.get_rng_state()
    with mock.patch("torch.cuda.manual_seed_all") as cuda, mock.patch("torch.mps.manual_seed") as mps:
        oodbench.fit("knn", model, rows, k=1)(rows)
    assert not cuda.called
    assert not mps.called
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", ["cuda:1", "mps"])
def test_the_device_in_use_is_seeded_and_restored(name, monkeypatch):
    device = torch.device(name)
    backend = getattr(torch, device.type)
    generator = torch.Generator().manual_seed(1)  # stands for the device's
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(backend, "manual_seed", generator.manual_seed)
    monkeypatch.setattr(backend, "get_rng_state", lambda _device: generator.get_state())
    monkeypatch.setattr(backend, "set_rng_state", lambda state, _device: generator.set_state(state))
    with seeded(7, device):
        assert generator.initial_seed() == 7
    assert generator.initial_seed() == 1


def test_threads_do_not_disturb_each_others_draws():
    def draw(seed):
        with seeded(seed):
            time.sleep(0.01)
            return torch.rand(1).item()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(draw, range(8))) == list(map(draw, range(8)))
