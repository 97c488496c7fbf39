"""A set that no chosen row reads is not loaded, and need not be there."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import oodbench
from oodbench.data import roles
from oodbench.data.parts import source_parts
from oodbench.data.sources.finding import Sources
from oodbench.protocol.loading import load
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import sources_of
from oodbench_backbones.small import SmallCnn
from tests.conftest import scores_of, stripes

ROWS = ("msp", "knn", {"use": "energy", "tune": {"temperature": [1, 2]}})


@pytest.fixture(autouse=True)
def loaded_classifier(toy, monkeypatch):
    """Has a validation and a tuning set, and a training set that counts as too large to be checked for leaks."""
    monkeypatch.setattr(roles, "CHECKED_BYTES", 0)
    np.savez("validation.npz", **stripes(30, [0, 2, 4], 8))
    np.savez("tuning.npz", **stripes(30, [6, 7], 9))
    toy["data"] |= {"validation": {"path": "validation.npz"}, "tuning": {"path": "tuning.npz"}}
    torch.manual_seed(0)
    torch.save(SmallCnn(widths=(4, 4, 4), hidden=8).build((1, 8, 8), 3).state_dict(), "net.pt")
    settings = {"widths": [4, 4, 4], "hidden": 8, "weights": "net.pt", "mean": [0], "std": [1]}
    toy["backbones"] = {"net": {"use": "small_cnn", **settings}}


def sets_of(result):
    return set(result.record["data"]) - {"validation", "test", "ood.odd"}


def test_sets_are_loaded_as_rows_come_to_need_them_and_cells_are_reused(run):
    Path("train.npz").rename("away.npz")
    Path("outliers.npz").unlink()
    first = run(*ROWS, only="msp")
    assert sets_of(first) == set()
    with pytest.raises(oodbench.InputError, match="data.train: .*does not exist"):
        run(*ROWS, only="knn")
    assert sets_of(run(*ROWS, only="energy")) == {"tuning"}

    Path("away.npz").rename("train.npz")
    whole = run(*ROWS)
    assert (sets_of(whole), whole.record["cells_run"]) == ({"train", "tuning"}, 1)
    assert (scores_of(whole, "msp") == scores_of(first, "msp")).all()
    again = run(*ROWS, only="msp")
    assert (set(again.table().index), again.record["cells_run"]) == ({"msp", "knn", "energy"}, 0)


def test_an_unread_set_is_not_downloaded(run, toy, monkeypatch):
    monkeypatch.delenv("OODBENCH_OFFLINE")
    monkeypatch.setattr(Sources, "download", None)
    toy["data"]["train"] = {"dataset": "cifar10", "split": "train"}
    assert run(*ROWS, only="msp", dry_run=True).downloads == []
    assert "cifar10" in run(*ROWS, only="knn", dry_run=True).downloads[0]


def test_an_unread_training_set_still_names_the_classes(run):
    np.savez("test.npz", **stripes(20, [0, 4], 2))
    alone = run(*ROWS, only="msp")
    assert sets_of(alone) == set()
    assert alone.record["backbones"][0]["classes"] == 3
    assert run(*ROWS, only=["msp", "knn"]).record["cells_run"] == 1


def write_images(folder, seed, suffix="png"):
    Path(folder).mkdir(parents=True)
    for number, pixels in enumerate(stripes(6, [0], seed)["images"]):
        Image.fromarray(pixels).save(f"{folder}/{number}.{suffix}")


@pytest.mark.parametrize("leak", ["a small copy", "the same source", "the same files", "copied files", "saved anew"])
def test_an_unread_training_set_still_shows_a_leak(run, toy, monkeypatch, leak):
    write_images("images/held", 7)
    if leak != "saved anew":
        monkeypatch.setattr(source_parts, "MOST_FILES", 0)
    if leak == "a small copy":
        monkeypatch.setattr(roles, "CHECKED_BYTES", 10**6)
        shutil.copy("train.npz", "validation.npz")
    elif leak == "the same source":
        toy["data"]["validation"] = {"path": "images/../train.npz"}
    elif leak == "the same files":
        toy["data"] |= {"train": {"path": "images"}, "validation": {"path": "images/held"}}
    else:
        write_images("copies/held", 7, "png" if leak == "copied files" else "bmp")
        toy["data"] |= {"train": {"path": "images"}, "validation": {"path": "copies"}}
    with pytest.raises(oodbench.InputError, match="data.train and data.validation share"):
        run(*ROWS, only="msp")


def test_many_files_of_one_size_that_no_other_set_has_stay_unread(toy, monkeypatch):
    monkeypatch.setattr(source_parts, "MOST_FILES", 0)
    write_images("images/held", 7, "bmp")
    write_images("others/held", 8, "bmp")
    toy["data"] |= {"train": {"path": "images"}, "validation": {"path": "others"}}
    sources = sources_of(Registry(), Path(), True)
    assert roles.RoleSources(load(toy, {}, None, {}).protocol, sources, False, {"train"}).unread == ["train"]


def test_runs_that_loaded_other_sets_can_be_merged_unless_those_differ(run, cli):
    run(*ROWS, only="msp", out="a")
    run(*ROWS, only="knn", out="b")
    assert cli("report", "a", "b", "--out", "both")[0] == 0
    assert sets_of(oodbench.load_run("both")) == {"train"}
    np.savez("train.npz", **stripes(100, [0, 2, 4], 11))
    run(*ROWS, only="knn", out="c")
    status, _, error = cli("report", "a", "b", "c", "--out", "all")
    assert status == 2 and "data.train: 240 against 100 samples" in error


def test_a_row_is_exported_without_the_training_set(run):
    Path("train.npz").unlink()
    run(*ROWS, only="msp")
    oodbench.export("out", "msp", "a.ood", quiet=True)
    assert len(oodbench.load("a.ood").score(list(stripes(3, [0], 2)["images"]))) == 3
