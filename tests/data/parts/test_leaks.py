"""A table is refused if its images contradict its labels, or show parts that its protocol does not name."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oodbench.errors import InputError
from tests.conftest import prepared
from tests.data.parts.support import numbered, photograph, written


def test_init_names_the_parts_and_a_written_protocol_must(cli):
    photograph(*numbered("good/g{n}_view{view}.png", 12, "123"), *numbered("bad/b{n}_view{view}.png", 4, "123"))
    assert cli("init", "parts")[0] == 0
    for fold in prepared("parts.yaml").folds:
        trained, tested = ({name.split("_")[0] for name in one.ids} for one in (fold.train, fold.tests["test"].samples))
        assert not trained & tested
    with pytest.raises(InputError, match="named like views of one part") as refusal:
        prepared(written())
    line = re.search("`(view_marks: .*?)`", str(refusal.value))[1]
    Path("own.yaml").write_text(f"version: 1\ndata:\n  folds: 2\n  table:\n    path: parts\n    good: good\n    {line}")
    assert len(set(prepared("own.yaml").parts.whole.groups)) == 16
    assert len(set(prepared(written(view_marks=[])).parts.whole.groups)) == 48


def test_a_column_of_parts_must_be_used(toy, rows):
    del toy["data"]["table"]["group"]
    with pytest.raises(InputError, match="Add the key `group: part`"):
        prepared(toy)


def test_many_other_exposures_need_a_key():
    photograph(*numbered("good/{n}.png", 30), *numbered("bad/{n}.png", 4))
    for number in range(12):
        Image.open(f"parts/good/{number}.png").point(lambda value: 1.5 * value).save(f"parts/good/{100 + number}.png")
    with pytest.raises(InputError, match="join_similar: true"):
        prepared(written())
    assert len(set(prepared(written(join_similar=True)).parts.whole.groups)) == 34


@pytest.mark.parametrize("copy", ["late.png", "late.jpg"])
def test_one_picture_under_both_labels_is_refused(cli, copy):
    photograph(*numbered("good/{n}.png", 20), *numbered("bad/{n}.png", 4))
    Image.open("parts/bad/1.png").save(f"parts/good/{copy}", quality=90)
    message = f"good/{copy} (good) and bad/1.png (bad) are one picture"
    assert message in cli("init", "parts")[2]
    with pytest.raises(InputError, match=re.escape(message)):
        prepared(written())


def test_a_small_defect_on_a_copy_of_a_good_image_is_another_picture():
    photograph(*numbered("good/{n}.png", 20), *numbered("bad/{n}.png", 4))
    pixels = np.array(Image.open("parts/good/1.png"))
    pixels[5:7, 5:7] += 60
    Image.fromarray(pixels).save("parts/bad/painted.png")
    assert prepared(written()).sources["bad"]["used"] == 5
