"""The files of an `oodbench.Fitted`: saved, as a bundle, and as ONNX for batches."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import oodbench
from tests.in_memory.support import onnx_outputs, rows, small_net

TRAIN = rows(60, 0)
HOLDOUT = (rows(99, 1), torch.arange(99) % 3)
NEW = 2 * rows(30, 2)


def test_a_loaded_fit_goes_on_as_the_saved_one():
    guard = oodbench.fit("knn", small_net(), TRAIN, holdout=HOLDOUT, k=3, class_names=["a", "b", "c"])
    guard.save("guard.fit")
    loaded = oodbench.Fitted.load("guard.fit", small_net(seed=1))
    assert loaded.threshold(0.2) == guard.threshold(0.2)
    loaded.save("guard.fit")
    again = oodbench.Fitted.load("guard.fit", small_net(seed=2))
    assert repr(again) == repr(guard)
    expected = guard.score(NEW)
    assert set(expected["verdict"]) == {"good", "bad"}
    again.export("guard.ood")
    bundle = oodbench.load("guard.ood", model=small_net(seed=3))
    for table in (again.score(NEW), bundle.score(NEW)):
        assert table[["verdict", "prediction"]].equals(expected[["verdict", "prediction"]])
        np.testing.assert_allclose(table[["score", "p_value"]], expected[["score", "p_value"]], 1e-5)
    assert "Accuracy on what it accepts" in bundle.card
    assert bundle.score([torch.full((5,), torch.nan), torch.zeros(6)])["verdict"].tolist() == ["error"] * 2


def test_mistakes_with_files_are_named_and_lose_nothing():
    guard = oodbench.fit("knn", small_net(), TRAIN, holdout=HOLDOUT)
    guard.save("guard.fit")
    guard.export("guard.ood")
    other_code = small_net()
    other_code[2] = nn.Tanh()
    for load, message in (
        (lambda: oodbench.Fitted.load("guard.fit"), "your own Sequential"),
        (lambda: oodbench.load("guard.ood"), "your own Sequential"),
        (lambda: oodbench.Fitted.load("guard.fit", nn.Linear(5, 3)), "do not fit"),
        (lambda: oodbench.Fitted.load("guard.fit", other_code), "test pattern"),
        (lambda: oodbench.Fitted.load("guard.ood", small_net()), "`oodbench.load` opens"),
        (lambda: oodbench.load("guard.fit", model=small_net()), "Fitted.load"),
        (lambda: oodbench.fit("energy", small_net()).save("new.fit"), "Call it with a batch first"),
    ):
        with pytest.raises(oodbench.InputError, match=message):
            load()
    for write, name in ((guard.save, "model.pt"), (guard.export, "model.pt"), (guard.export, "model.onnx")):
        Path(name).write_text("mine")
        with pytest.raises(oodbench.InputError, match="exists and is not"):
            write(name)
        assert Path(name).read_text() == "mine"


class Counting(oodbench.Detector):
    """No plugin offers it, and its graph would hold for one size of batch only."""

    needs = {"features"}

    def score(self, batch):
        return batch.features.reshape(len(batch), -1).sum(1)


def test_code_that_needs_the_size_of_its_batch_still_gives_a_file_for_any_size():
    net = small_net().eval()
    guard = oodbench.fit(Counting(), net)
    threshold = guard.threshold(0.2, review=0.1, holdout=HOLDOUT)
    assert guard.export("guard.onnx")["onnx"]["in_turn"]
    inputs = NEW.clone()
    inputs[0, 0] = torch.nan
    outputs = onnx_outputs("guard.onnx", inputs=inputs.numpy())
    scores = net[:3](NEW).sum(1).detach().numpy()
    np.testing.assert_allclose(outputs["score"][1:], scores[1:], atol=1e-5)
    np.testing.assert_allclose(outputs["logits"][1:], net(NEW).detach()[1:], atol=1e-5)
    assert outputs["bad"].tolist() == [True, *(scores[1:] > threshold)]
    table = guard.score(NEW)
    assert outputs["review"][1:].tolist() == (table["verdict"] == "review").tolist()[1:]
    np.testing.assert_allclose(outputs["p_value"][1:], table["p_value"][1:])
    judged = oodbench.load("guard.onnx").score(NEW)
    assert judged[["verdict", "prediction"]].equals(table[["verdict", "prediction"]])


def test_a_refused_batch_does_not_spoil_a_later_export():
    oodbench.fit("energy", small_net(), holdout=HOLDOUT).save("guard.fit")
    guard = oodbench.Fitted.load("guard.fit", small_net())
    with pytest.raises(oodbench.InputError, match="shape"):
        guard(torch.zeros(2, 6))
    guard.export("guard.onnx")
    np.testing.assert_allclose(onnx_outputs("guard.onnx", inputs=NEW.numpy())["score"], guard(NEW), atol=1e-5)
