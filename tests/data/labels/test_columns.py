"""The columns of labels, splits and breakdowns."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import oodbench
from oodbench.errors import InputError
from tests.conftest import prepared
from tests.data.labels.support import fill, written


def test_a_written_protocol_does_not_take_unchecked_images_for_bad():
    fill("good", "to_check")
    with pytest.raises(InputError, match="'to_check' is neither good"):
        prepared(written())


def test_labels_as_other_programs_write_them(toy, prints):
    clean = prepared(toy).fingerprint()
    prints.loc[::2, "feature"] = prints["feature"].str.replace("angle", "ａｎｇｌｅ")
    prints.astype({"label": float}).to_csv("prints/metadata.csv")
    assert prepared(toy).fingerprint() == clean


def test_a_written_split_without_a_test_side_tests_on_validation():
    fill("train/good", "val/good", "val/bad")
    (fold,) = prepared(written(split="split")).folds
    assert {name.split("/")[0] for name in fold.tests["test"].samples.ids} == {"val"}


@dataclass
class Bright(oodbench.Detector):
    needs = {"images"}

    def score(self, batch):
        return batch.images.amax((1, 2, 3))


def test_results_by_camera(toy, run):
    """One camera's good images are glaring, and none of them is trained on."""
    random = np.random.default_rng(0)
    lines = ["file,label,camera,split"]
    for number in range(60):
        is_left = number in (3, 4)
        is_bad = number >= 50
        pixels = random.integers(0, 100, (32, 32), dtype=np.uint8)
        pixels[0, 0] = 230 if is_left or is_bad else 99
        Image.fromarray(pixels).save(f"{number}.png")
        split = "train" if 10 <= number < 50 else "test"
        lines.append(f"{number}.png,{'bad' if is_bad else 'good'},{'Left' if is_left else 'right'},{split}")
    Path("labels.csv").write_text("\n".join(lines))
    table = {"path": "labels.csv", "good": "good", "by": "camera", "split": "split"}
    toy |= {"input": {"size": 32}, "data": {"table": table, "holdout": 0.5}, "backbones": {}}
    result = run(Bright())
    alarms = result.table("false_alarm_rate").loc["bright"]
    assert (alarms["by:camera=left"], alarms["by:camera=right"], alarms["test"]) == (1, 0, 0.2)
    right = result.scores[result.scores["by:camera"] == "right"]
    assert result.table()["by:camera=right"].item() == roc_auc_score(right["is_ood"], right["score"])
    assert re.search(r"\| bright \| left \| 2 \| 0 \| – \| 100\.00 \(", Path("out/leaderboard.md").read_text("utf-8"))
