"""Open-set splits: `for_each` with lists of classes, and with classes drawn at random."""

import numpy as np
import pytest
import torch

import oodbench
from oodbench.protocol.loading import load
from oodbench_backbones.small import SmallCnn
from tests.conftest import prepared, stripes
from tests.data.vectors import support as vectors


@pytest.fixture
def open_set(toy):
    """Six classes of stripes, of which `$each` stands for the unknown ones."""
    for seed, (name, count) in enumerate({"train": 180, "test": 60, "validation": 36}.items()):
        np.savez(name, **stripes(count, range(6), seed))
    toy["data"] = {
        "for_each": [[0, 1], [2, 5]],
        "train": {"path": "train.npz", "exclude": ["$each"]},
        "test": {"path": "test.npz", "exclude": ["$each"]},
        "ood": {"unknown": {"path": "test.npz", "classes": ["$each"]}},
    }
    return toy


def bright_rows(samples):
    return samples.read()[:, 0].mean(axis=2).argmax(axis=1)


@pytest.mark.parametrize("for_each", [[[0, 1], [2, 5], 3], {"classes": 2, "splits": 4}])
def test_unknown_classes_are_only_tested_and_known_ones_are_renumbered(open_set, for_each):
    open_set["data"]["for_each"] = for_each
    folds = prepared(open_set).folds
    assert len({fold.name for fold in folds}) == load(open_set, {}, None, {}).protocol.data.fold_count > 2
    for fold in folds:
        unknown = set(map(int, fold.name.split("+")))
        known = np.array(sorted(set(range(6)) - unknown))
        assert set(bright_rows(fold.tests["unknown"].samples)) == unknown
        for samples in (fold.train, fold.holdout, fold.tests["test"].samples):
            assert set(samples.labels) == set(range(len(known)))
            np.testing.assert_array_equal(bright_rows(samples), known[samples.labels])


def test_the_draws_follow_the_seed_and_never_repeat(open_set):
    def names(seed, **draw):
        open_set["data"] |= {"for_each": {"classes": 2, **draw}, "seed": seed}
        return [fold.name for fold in prepared(open_set).folds]

    assert names(0, splits=2) == names(0, splits=3)[:2] != names(1, splits=2)
    assert sorted(names(0, splits=3, among=[1, 2, 4])) == ["1+2", "1+4", "2+4"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"for_each": [[0, 1], [1, 0]]}, "listed twice"),
        ({"for_each": [[0, 1], []]}, "for_each.1"),
        ({"for_each": [[0, 9]]}, "no class '9'"),
        ({"for_each": {"classes": 2, "split": 2}}, "Did you mean 'splits'"),
        ({"for_each": {"classes": 6, "splits": 1}}, "6 of 6 classes leaves none"),
        ({"for_each": {"classes": 5, "splits": 7}}, "only 6 ways"),
        ({"train": {"path": "train.npz"}}, "data.ood.unknown: class '0' is in-distribution too"),
        ({"validation": {"path": "validation.npz"}}, "data.validation: class '0' has no training samples"),
    ],
)
def test_a_mistake_or_a_leak_is_refused(open_set, changes, message):
    open_set["data"] |= changes
    with pytest.raises(oodbench.InputError, match=message):
        prepared(open_set)


def test_each_split_trains_its_classifier_and_a_loaded_one_is_skipped(open_set, run):
    torch.save(SmallCnn().build((1, 8, 8), 4).state_dict(), "loaded.pt")
    open_set["backbones"]["cnn"] = {"use": "small_cnn", "training": {"steps": 60, "batch_size": 32, "lr": 0.003}}
    open_set["backbones"]["loaded"] = {"use": "small_cnn", "weights": "loaded.pt", "std": [1]}
    result = run({"use": "msp", "sweep": {"backbone": ["cnn", "loaded"]}})
    first, second = result.record["backbones"]
    assert first["key"] != second["key"]
    assert (first["classes"], second["classes"]) == (4, 4)
    assert min(first["accuracy"], second["accuracy"]) > 0.7
    assert "has learnt classes that are unknown" in result.record["rows"][1]["reason"]
    assert oodbench.export("out", "msp[backbone=cnn]", "one.ood", fold="2+5", quiet=True)["threshold"]


def test_a_single_split_skips_a_classifier_of_all_the_classes():
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        np.savez(
            name, features=random.normal(size=(60, 4)), logits=random.normal(size=(60, 6)), labels=[*range(6)] * 10
        )
    protocol = vectors.protocol_of("train.npz", odd="test.npz")
    data = protocol["data"]
    data["for_each"] = [[0, 1]]
    data["train"]["exclude"] = data["test"]["exclude"] = data["ood"]["odd"]["classes"] = "$each"
    cells = vectors.run(protocol, "msp", dry_run=True).cells
    assert "has learnt classes that are unknown" in cells.to_csv()
