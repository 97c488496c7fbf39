"""A detector that says that an update can only lower its scores keeps that promise."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import oodbench
from oodbench.data.folds.fold import Fold
from oodbench.engine.fitted import FitTask
from oodbench.registry import Registry
from oodbench.testing import check
from oodbench.testing.problem import easy_fold, easy_network
from oodbench_anomaly.extension import uncovered_patches
from oodbench_posthoc.knn import Knn

# Small banks, so that each is a coreset.
LOWERING = {
    "anomaly_dino": {"layers": ["layer2"], "bank": 100},
    "knn": {},
    "patch_layout": {},
    "patch_relative": {"layers": ["layer2"], "bank": 100},
    "patch_neighbours": {"layers": ["layer2"], "bank": 100},
    "patchcore": {"coreset": 0.05},
}


def fit(name, seed=0):
    images = torch.from_numpy(easy_fold("image").train.read())
    return oodbench.fit(name, easy_network("image", True).module, images, seed=seed, **LOWERING[name])._fit.fitted


def extended(fitted, samples, folder):
    nothing = samples[:0]
    return fitted.extend(FitTask(Fold("", samples, nothing, nothing, nothing, {}), folder / "checkpoints", "update"))


def test_which_built_in_detectors_promise_it():
    registry = Registry()
    names = [name for name, offer in registry.offers["detectors"].items() if offer.provider == "oodbench"]
    classes = {name: registry.load("detectors", name) for name in names}
    single = [name for name in names if not issubclass(classes[name], oodbench.CompositeDetector)]
    promising = [name for name in single if classes[name]().extension_only_lowers_scores()]
    assert sorted(promising) == sorted(LOWERING)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", LOWERING)
def test_no_score_rises_in_a_series_of_updates(name, seed, tmp_path):
    fold = easy_fold("image")
    random = np.random.default_rng(seed)
    fitted = fit(name, seed)
    tested = fold.tests["test"].samples
    first = fitted.score(tested).scores
    before = first
    for source in (fold.holdout, fold.outliers, fold.holdout, fold.outliers):
        chosen = random.choice(len(source), random.integers(1, len(source)), replace=False)
        fitted = extended(fitted, source[chosen], tmp_path)
        after = fitted.score(tested).scores
        assert (after <= before + 1e-4 * first.max()).all()
        before = after
    assert after.mean() < 0.9 * first.mean()


@pytest.mark.parametrize("name", LOWERING)
def test_one_added_false_alarm_passes(name, tmp_path):
    fold = easy_fold("image")
    fitted = fit(name)
    scores = fitted.score(fold.holdout).scores
    threshold = np.quantile(scores, 0.8)
    for alarm in (fold.holdout[scores == scores.max()], fold.outliers[:1]):
        assert fitted.score(alarm).scores > threshold
        fitted = extended(fitted, alarm, tmp_path)
        assert fitted.score(alarm).scores < threshold


def test_a_bank_gains_only_what_it_lacks_and_no_more_than_the_limit():
    bank = torch.arange(10.0)[:, None]
    patches = torch.tensor([[3.2], [9.4], [9.6], [20.0]])
    assert uncovered_patches(patches, bank, None).flatten().tolist() == pytest.approx([9.6, 20])
    assert len(uncovered_patches(bank + 100, bank, 4)) == 4


@dataclass
class ReplacesItsBank(Knn):
    def extend_fit(self, data):
        self.bank = data.train.map(self.rows)


def test_the_check_catches_a_false_promise():
    problems = {finding.check: finding.problem for finding in check(ReplacesItsBank) if not finding.passed}
    assert list(problems) == ["extension"]
    assert "extend_fit raises some scores" in problems["extension"]


def test_a_subclass_with_its_own_score_does_not_inherit_the_promise():
    class Negated(Knn):
        def score(self, batch):
            return -super().score(batch)

    assert not Negated().extension_only_lowers_scores()
