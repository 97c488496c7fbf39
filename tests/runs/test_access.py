"""Test data reaches no fit, and a detector gets only the data that it declares."""

from dataclasses import dataclass

import numpy as np

from tests.conftest import scores_of, stripes
from tests.runs.support import Stripe


def test_test_data_decides_nothing(run, tmp_path, monkeypatch):
    entries = {"use": "knn", "tune": {"k": [1, 5, 60]}}, "temperature_msp"
    before = run(*entries)
    calibration = (tmp_path / "out" / "calibration.parquet").read_bytes()
    test = dict(np.load("test.npz"))
    np.savez("test.npz", images=test["images"], labels=np.random.default_rng(0).permutation(test["labels"]))
    np.savez("odd.npz", **stripes(40, [1], 9))
    monkeypatch.setenv("OODBENCH_CACHE", str(tmp_path / "cold"))
    after = run(*entries, out="other")
    assert before.cells["tuned"][0] == after.cells["tuned"][0]
    assert (tmp_path / "other" / "calibration.parquet").read_bytes() == calibration
    assert (scores_of(before, "knn", "test") == scores_of(after, "knn", "test")).all()


@dataclass
class Nosy(Stripe):
    wants: str = ""

    def fit(self, data):
        {"outliers": lambda: data.outliers, "labels": lambda: data.train.labels}.get(self.wants, list)()

    def score(self, batch):
        return batch.labels


def test_undeclared_access_fails(run):
    failed = run({"use": Nosy, "sweep": {"wants": ["outliers", "labels", "test"]}}).failed
    assert '"outliers" in `uses`' in failed["nosy[wants=outliers]"]
    assert '"labels" in `uses`' in failed["nosy[wants=labels]"]
    assert "only while fitting" in failed["nosy[wants=test]"]
