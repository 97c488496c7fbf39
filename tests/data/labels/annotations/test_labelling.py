"""A protocol's words decide what annotations mean, and outlined defects are never taken for good."""

from pathlib import Path

import numpy as np
import pytest

from oodbench import InputError
from oodbench.data.labels.annotations.labelling import contrary_annotation, plain_defect
from tests.conftest import prepared
from tests.data.labels.annotations.support import BOX, labelme, photo, read, shape, text, verdicts


@pytest.fixture
def outlined():
    photo(*(f"{number}.png" for number in range(12)))
    for number in range(4):
        labelme(f"{number}.json", shape())


def data(toy, **table):
    toy["input"] = {"size": [20, 40], "resize": "stretch"}
    toy["data"] = {"table": {"path": "set", **table}, "folds": 2}
    return prepared(toy)


def test_a_protocol_that_would_take_outlined_defects_for_good_is_refused(toy, outlined):
    with pytest.raises(InputError, match="0.json marks 'scratch' in .*0.png.*Add `annotations: labelme`"):
        data(toy, good=".", made_up_defects=True)
    assert not data(toy, good=".", made_up_defects=True, annotations="none").parts.labels.is_bad.any()


def test_the_protocol_is_obeyed_or_contradicted(toy, outlined):
    keys = {"annotations": "labelme", "good": "unannotated", "bad": "scratch"}
    assert "data.table: 8 images have no annotation, and are taken for good." in data(toy, **keys).notes
    with pytest.raises(InputError, match="list its label 'unannotated' under"):
        data(toy, **keys | {"good": "good"})
    labelme("5.json", shape(), shape("dent"))
    with pytest.raises(InputError, match="5.png: list its label 'dent' under"):
        data(toy, **keys)
    for file in Path("set").glob("*.json"):
        file.unlink()
    with pytest.raises(InputError, match="no image of set has an annotation in the format of LabelMe"):
        data(toy, **keys)


def test_an_edited_annotation_gives_a_new_mask(toy, outlined):
    def marked_pixels():
        folds = data(toy, annotations="labelme", good="unannotated", bad="scratch").folds
        return sum(np.count_nonzero(fold.tests["test"].masks.read()) for fold in folds)

    assert marked_pixels() == 4 * BOX.sum()
    labelme("0.json", shape(points=[[8, 4], [14, 10]]))
    assert marked_pixels() == 3.5 * BOX.sum()


def test_a_defect_counts_before_other_classes():
    photo("a.png", "b.png", "c.png", "d.png")
    everything = [[0, 0], [40, 20]]
    labelme("a.json", shape("OK", points=everything), shape(), shape("to_check", points=everything))
    labelme("b.json", shape("OK"))
    labelme("c.json", shape("OK"), shape("to_check"))
    labelme("d.json", shape(), shape("dent"))
    labels = read(unlabelled=["to_check"])
    assert verdicts(labels) == {"a.png": "bad", "b.png": "good", "d.png": "bad"}
    assert labels.columns["defect"].tolist() == ["scratch", "", "dent+scratch"]
    assert np.array_equal(labels.mask(0), BOX)
    assert labels.mask(1) is None


@pytest.mark.parametrize("has_table", [False, True])
def test_folders_and_tables_keep_their_own_labels(has_table):
    photo("ok/a.png", "nok/a.png", "nok/b.png")
    if has_table:
        text("labels.csv", "file,label\nnok/a.png,nok\nnok/b.png,nok\nok/a.png,ok")
    labelme("nok/a.json", shape())
    labels = read()
    assert verdicts(labels) == {"nok/a.png": "bad", "nok/b.png": "bad", "ok/a.png": "good"}
    assert np.array_equal(labels.mask(0), BOX)
    assert labels.without_mask().tolist() == [1]
    labelme("ok/a.json", shape())
    with pytest.raises(InputError, match="it is labelled 'ok', and .*a.json marks 'scratch'"):
        read()


def test_only_some_classes_plainly_mean_a_defect(outlined):
    labelme("0.json", shape("cat"))
    assert plain_defect([Path("set/0.png")]) is None
    assert "1.json marks 'scratch'" in plain_defect([Path("set/0.png"), Path("set/1.png")])


def test_images_that_are_all_given_as_good_or_as_bad(outlined):
    marked = Path("set/0.png")
    clean = Path("set/9.png")
    assert "0.json marks 'scratch'" in contrary_annotation([clean, marked], "good", ["unannotated"])
    assert "9.png has no annotation" in contrary_annotation([clean, marked], "bad", ["unannotated"])
    assert contrary_annotation([clean], "good", []) is None
    assert contrary_annotation([marked], "good", ["Scratch"]) is None
    assert contrary_annotation([marked], "bad", ["unannotated"]) is None
    labelme("9.json", shape("ok"))
    assert "9.json marks no defect" in contrary_annotation([clean], "bad", [])
