"""What export puts together: a saved fit that scores as before, and warnings for the card."""

from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench.line.bundle.saving import load_fitted
from tests.conftest import scores_of
from tests.line.export.support import assert_close, export_spot, run_spot

UNSTEADY = """
import dataclasses, itertools, torch, oodbench

CALLS = itertools.count()

@dataclasses.dataclass
class Unsteady(oodbench.Detector):
    "The distance to the nearest training image. For a training image, it changes from call to call."

    needs = {"images"}

    def fit(self, data):
        self.bank = torch.cat([batch.images.flatten(1) for batch in data.train])

    def score(self, batch):
        distances = (batch.images.flatten(1)[:, None] - self.bank).norm(dim=2).amin(1)
        return distances + next(CALLS) * (distances < 1e-3)

@oodbench.hookimpl
def oodbench_detectors():
    return {"unsteady": Unsteady}
"""


def test_the_saved_fit_is_compared_on_held_out_samples(run):
    """With fewer samples than dimensions, ViM's scores of its own training samples are magnified rounding error."""
    Path("unsteady.py").write_text(UNSTEADY)
    options = {"plugins": ["unsteady.py"], "quiet": True, "device": "cpu"}
    result = run("unsteady", **options)
    oodbench.export("out", "unsteady", "bundle", **options)
    scores = oodbench.load("bundle", plugins=["unsteady.py"]).score(np.load("odd.npz")["images"])["score"]
    assert_close(scores.tolist(), scores_of(result, "unsteady", "odd"), "unsteady")


def test_a_fit_that_scores_held_out_samples_differently_is_not_exported(run, monkeypatch):
    def load_wrongly(*arguments):
        loaded = load_fitted(*arguments)
        loaded.detector.origin = loaded.detector.origin + 10
        return loaded

    run("vim")
    monkeypatch.setattr("oodbench.line.export.contents.load_fitted", load_wrongly)
    with pytest.raises(oodbench.InputError, match="scores differently once saved and loaded"):
        oodbench.export("out", "vim", "bundle", quiet=True, device="cpu")


@pytest.mark.parametrize("trial", [False, True])
def test_the_card_warns_of_a_trial(run, toy, rows, trial):
    toy["trial"] = trial
    run_spot(run)
    assert any("was a trial" in warning for warning in export_spot()["warnings"]) == trial
