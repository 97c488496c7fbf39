from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oodbench
from oodbench.data.folds.splits import hold_out
from oodbench.data.samples import Samples
from tests.conftest import scores_of, stripes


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


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data.train.limit": 1}, "1 training sample is too few"),
        ({"data.train.classes": [0, 5]}, "no class '5'"),
        ({"data.train.classes": [0, 2]}, "class '4' has no training samples"),
        ({"data.train.classes": [0], "data.test.classes": [0]}, "single class"),
        ({"data.ood.odd.exclude": [6, 7]}, "nothing is left"),
        ({"data.ood.odd.path": "gone"}, "data.ood.odd: gone does not exist"),
        ({"data.ood.odd.path": "gone", "data.ood.odd.optional": True}, "nothing to detect"),
        ({"data.ood.c": {"dataset": "cifar1000", "split": "test", "optional": True}}, "Did you mean 'cifar100'"),
    ],
)
def test_a_message_instead_of_a_number(run, overrides, message):
    with pytest.raises(oodbench.InputError, match=message):
        run("msp", overrides=overrides)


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
class Row(oodbench.Detector):
    row: int = oodbench.scoring(0)
    needs = {"images"}

    def score(self, batch):
        return batch.images[:, 0, self.row].mean(1)


def test_tuning_follows_the_validation_outliers_not_the_test_set(run, toy):
    np.savez("tuning.npz", **stripes(20, [1], 9))
    toy["data"]["tuning"] = {"path": "tuning.npz"}
    result = run({"use": Row, "tune": {"row": [6, 1, 7]}})
    assert result.cells["tuned"][0] == {"row": 1}
    assert result.record["rows"][0]["access"] == ["tuning"]
    toy["data"] |= {"tuning": None, "outliers": None}
    with pytest.raises(oodbench.InputError, match="tuning needs"):
        run({"use": Row, "tune": {"row": [6, 1]}})


@dataclass
class Nosy(Row):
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


def test_each_class_in_turn(run, toy):
    toy["data"] |= {"for_each": [0, 2], "outliers": None, "ood": {"rest": {"path": "test.npz", "exclude": ["$each"]}}}
    toy["data"]["train"]["classes"] = toy["data"]["test"]["classes"] = ["$each"]
    result = run(Row(row=2))
    folds = [oodbench.compute_metrics(f["is_ood"], f["score"])["auroc"] for _, f in result.scores.groupby("fold")]
    assert folds[1] == 0 < folds[0]
    assert result.table().loc["row", "rest"] == pytest.approx(np.mean(folds))
