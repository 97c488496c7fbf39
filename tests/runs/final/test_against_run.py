"""Export refuses a detector that no longer gives the run's scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import oodbench
from oodbench_backbones.small import SmallCnn
from tests.conftest import stripes


def save_weights(seed, side, classes):
    torch.manual_seed(seed)
    torch.save(SmallCnn().build((1, side, side), classes).state_dict(), "w.pt")


def test_export_refuses_weights_that_changed(run, toy):
    toy |= {"backbones": {"b": {"use": "small_cnn", "weights": "w.pt", "std": [1]}}}
    np.savez("validation.npz", **stripes(40, [0, 2, 4], 9))
    toy["data"]["validation"] = {"path": "validation.npz"}
    del toy["data"]["holdout"]
    save_weights(0, 8, 3)
    run("knn")
    shutil.rmtree("cache")
    oodbench.export("out", "knn", "same.ood", quiet=True)
    save_weights(1, 8, 3)
    with pytest.raises(oodbench.InputError, match="no longer gives the scores.*the weights file .*w.pt"):
        oodbench.export("out", "knn", "other.ood", quiet=True)
    assert not Path("other.ood").exists()


def test_export_after_a_cross_validation_refuses_them_too(run, toy, rows):
    toy |= {
        "backbones": {"b": {"use": "small_cnn", "weights": "w.pt", "classes": 2, "std": [1], "access": ["pretrained"]}}
    }
    save_weights(0, 32, 2)
    run({"use": "knn", "params": {"k": 1}})
    record = json.loads(Path("out/run.json").read_bytes())
    record["rows"][0]["identity"] = "as an earlier release computed it"
    Path("out/run.json").write_text(json.dumps(record))
    oodbench.export("out", "knn", "same.ood", quiet=True)
    save_weights(1, 32, 2)
    with pytest.raises(oodbench.InputError, match="no longer gives the scores"):
        oodbench.export("out", "knn", "other.ood", quiet=True)
