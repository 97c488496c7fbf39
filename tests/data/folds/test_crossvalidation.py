"""A table is divided so that no part is on two sides."""

from pathlib import Path

import pytest
from PIL import Image

import oodbench
from oodbench.errors import InputError
from tests.conftest import HEADER, prepared
from tests.data.parts.support import numbered, photograph, written


@pytest.mark.parametrize("seed", range(4))
def test_no_part_or_image_is_on_two_sides(toy, rows, seed):
    Path("img/copy.png").write_bytes(Path("img/3.png").read_bytes())
    Path("labels.csv").write_text("\n".join([HEADER, *rows, "img/copy.png,ok,0030,,"]))
    part_of = {line.split(",")[0]: line.split(",")[2].replace("0030", "0001") for line in rows} | {
        "img/copy.png": "0001"
    }
    data, tested = prepared(toy, **{"data.seed": seed}), []
    for fold in data.folds:
        sides = (fold.train, fold.outliers), (fold.holdout, fold.holdout_outliers), (fold.tests["test"].samples,)
        parts = [{part_of[name] for samples in side for name in samples.ids} for side in sides]
        assert sum(map(len, parts)) == len(set.union(*parts)) == 39
        assert fold.tests["test"].is_ood.sum() in (9, 12)
        tested += list(fold.tests["test"].samples.ids)
    assert sorted(tested) == sorted(part_of)
    assert "re-saved images join 1" in data.notes[0]


def test_too_few_bad_parts(toy, rows):
    with pytest.raises(oodbench.InputError, match="10 parts or images have a bad row, which is too few for 11 folds"):
        prepared(toy, **{"data.folds": 11})


def test_resaved_training_images_are_not_tested(cli):
    photograph(*numbered("train/good/{n}.png", 30), *numbered("test/{view}/{n}.png", 5, ["good", "dent"]))
    for number in range(4):
        Image.open(f"parts/train/good/{number}.png").save(f"parts/test/good/again{number}.jpg", quality=80)
    with pytest.raises(InputError, match=r"again0\.jpg: it is tested, and train/good/0\.png .* `separate_split: true`"):
        prepared(written(split="split"))
    assert "left out 4 rows whose part is on both sides" in cli("init", "parts")[1]
    tested = prepared("parts.yaml").folds[0].tests["test"].samples.ids
    assert sorted(tested) == sorted(numbered("test/{view}/{n}.png", 5, ["good", "dent"]))
