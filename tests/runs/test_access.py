"""Test data reaches no fit, and a detector gets only the data that it declares."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oodbench
from oodbench.data.folds.splits import hold_out
from oodbench.data.samples import Samples
from tests.conftest import scores_of, stripes
from tests.runs.support import Stripe


@given(st.lists(st.integers(0, 40), min_size=2, max_size=80), st.floats(0, 0.5), st.integers(0, 3))
def test_a_holdout_never_shares_content(hashes, share, seed):
    hashes = np.array(hashes)
    samples = Samples(None, np.arange(len(hashes)), hashes, hashes, hashes % 3, (), hashes)
    train, held = hold_out(samples, share, seed)
    assert len(train) + len(held) == len(samples)
    assert not set(train.hashes) & set(held.hashes)
    assert set(hold_out(samples[::-1], share, seed)[1].hashes) == set(held.hashes)


def test_overlap_is_found_by_content(run):
    train, test = dict(np.load("train.npz")), dict(np.load("test.npz"))
    test["images"][0] = train["images"][3]
    np.savez("test.npz", **test)
    assert "share 1 identical sample, such as train.npz/3 and test.npz/0" in run("msp").record["notes"][0]
    test["images"][:30] = train["images"][30:60]
    np.savez("test.npz", **test)
    with pytest.raises(oodbench.InputError, match="data.train and data.test share 30"):
        run("msp")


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
