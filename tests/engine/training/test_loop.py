import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import oodbench
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.training import loop as training
from oodbench.engine.training.schedule import batch_indices

SETTINGS = oodbench.Training(steps=100, batch_size=8, lr=0.01, ema=0.9, validations=4)


def train(checkpoint, settings=SETTINGS, during=lambda step: 0, validate=None):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(4, 1))
    inputs = torch.randn(30, 2, 3, 3)

    def loss(indices):
        return (model(inputs[indices]) - inputs[indices, 0, 0, :1]).square().mean() + during(loop.history.step)

    loop = training.Loop(model, loss, (30,), settings, Accelerator("cpu"), 0)
    return model, loop.run(validate and (lambda: validate(model)), None, checkpoint, "")


@given(st.integers(1, 30), st.integers(1, 12))
def test_every_epoch_has_every_sample_once(count, size):
    drawn = torch.cat([batch_indices(count, size, step, 0, 0) for step in range(count)])
    assert (drawn.view(size, count).sort().values == torch.arange(count)).all()


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "stable_adamw"])
def test_resuming_equals_an_unbroken_run(tmp_path, monkeypatch, optimizer):
    def interrupt(step):
        if step == 60:
            raise KeyboardInterrupt
        return 0

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    settings, steps = dataclasses.replace(SETTINGS, optimizer=optimizer), []
    whole, history = train(tmp_path / "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", settings, interrupt)
    resumed, _ = train(tmp_path / "broken", settings, lambda step: steps.append(step) or 0)
    assert steps[:2] == [0, 50]  # the first step is tried, to see that the loss is the same
    assert history.log[-1]["loss"] < history.log[0]["loss"]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_the_best_weights_are_kept(tmp_path):
    values, seen = iter([1, 3, 2, 9]), []

    def validate(model):
        seen.append(model[0].weight.clone())
        return next(values)

    model, history = train(tmp_path / "c", dataclasses.replace(SETTINGS, patience=1), validate=validate)
    assert (history.best_step, history.step) == (50, 75)
    assert torch.equal(model[0].weight, seen[1])
    assert not model.training


def test_divergence(tmp_path):
    model, history = train(tmp_path / "late", during=lambda step: torch.nan if step > 55 else 0)
    assert "diverged by step 75" in history.note
    assert "from step 50" in history.note
    assert model[0].weight.isfinite().all()
    with pytest.raises(oodbench.Diverged, match="no earlier checkpoint"):
        train(tmp_path / "early", during=lambda step: torch.nan)


def test_augment_moves_and_mirrors():
    torch.manual_seed(0)
    images = torch.zeros(200, 1, 7, 7)
    images[:, 0, 3, 2] = 1
    places = {tuple(place) for place in oodbench.augment(images, flip=True, shift=1)[:, 0].nonzero()[:, 1:].tolist()}
    assert places == {(row, column) for row in (2, 3, 4) for column in (1, 2, 3, 4, 5)}
