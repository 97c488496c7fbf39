"""Marks from the page, given back to the protocol."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from oodbench.data.folds.fold import ROLES
from oodbench.data.images.framing import IGNORED
from tests.conftest import prepared
from tests.support.mislabelled import PLANTED, Peak, write_parts, write_review


def roles(data):
    """Returns each fold's role of each sample."""
    found = {}
    for fold in data.folds:
        for role in ROLES:
            found |= {(fold.name, name): role for name in getattr(fold, role).ids}
        test = fold.tests["test"]
        for name, is_bad in zip(test.samples.ids, test.is_ood, strict=True):
            found[fold.name, name] = "tested as bad" if is_bad else "tested as good"
    return found


def changes(before, after):
    return {key: (role, after.get(key)) for key, role in before.items() if after.get(key) != role}


def with_review(toy, *lines):
    return prepared(toy, **{"data.table.label_review": write_review(*lines)})


def marks_of(data):
    labels = data.parts.labels
    return {name: mark for name, mark in zip(labels.ids, labels.marks, strict=True) if mark}


def test_in_a_fixed_split_only_the_marked_samples_change_their_roles(toy):
    write_parts(toy)
    before = prepared(toy)
    wrong, unsure, right = before.folds[0].train.ids[:3]
    lines = [f"{wrong},good,wrong", f"{unsure},good,unsure", f"{right},good,right", "test/spot/0.png,bad,wrong"]
    after = with_review(toy, *lines)
    assert changes(roles(before), roles(after)) == {
        ("0", wrong): ("train", "outliers"),
        ("0", unsure): ("train", None),
        ("0", "test/spot/0.png"): ("tested as bad", "tested as good"),
    }
    assert with_review(toy, lines[2]).fingerprint() == before.fingerprint()


def test_the_holdout_keeps_as_many_good_parts(toy):
    write_parts(toy)
    before = prepared(toy)
    wrong, unsure = before.folds[0].holdout.ids[:2]
    first = changes(roles(before), roles(with_review(toy, f"{wrong},good,wrong")))
    both = changes(roles(before), roles(with_review(toy, f"{wrong},good,wrong", f"{unsure},good,unsure")))
    assert first.items() < both.items()
    assert (both.pop(("0", wrong)), both.pop(("0", unsure))) == (("holdout", "holdout_outliers"), ("holdout", None))
    assert list(both.values()) == [("train", "holdout")] * 2


def test_a_cross_validation_keeps_its_folds_and_the_views_of_a_part_together(toy, rows):
    before = prepared(toy)
    after = with_review(toy, "img/3.png,good,wrong", "img/0.png,bad,wrong", "img/7.png,good,unsure")
    moved = changes(roles(before), roles(after))
    assert {name for _, name in moved} == {"img/0.png", "img/3.png", "img/7.png"}

    table = after.parts.as_labelled
    assert (list(table.is_ood[:6]), list(table.defects[:4])) == ([0, 1, 1, 1, 0, 0], ["", "b", "b", "unnamed"])
    now_good, now_bad = table.masks[np.array([0, 3])].read()
    assert not now_good.any() and (now_bad == IGNORED).all()


def test_a_later_file_overrules_an_earlier_one_and_the_table_overrules_both(toy, rows):
    first = write_review("img/3.png,good,wrong", "img/4.png,good,wrong", "img/5.png,good,unsure", name="1.csv")
    second = write_review("img/3.png,good,right", "img/0.png,good,wrong", "img/1.png,good,right", name="2.csv")
    data = prepared(toy, **{"data.table.label_review": [first, second]})
    assert marks_of(data) == {"img/0.png": "right", "img/3.png": "right", "img/4.png": "wrong", "img/5.png": "unsure"}
    assert list(data.parts.labels.is_bad[:5]) == [True, True, True, False, True]


def rename(names):
    table = pd.read_csv("labels.csv", dtype=str)
    for row, name in names.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(table.loc[row, "file"]).rename(name)
        table.loc[row, "file"] = name
    table.to_csv("labels.csv", index=False)


@pytest.mark.parametrize(("encoding", "separator"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_names_are_found_as_a_spreadsheet_saves_them(toy, rows, encoding, separator):
    rename({3: "=1.png", 4: "-2.png", 5: "'a.png", 6: "a.png", 7: "'b.png", 8: "größe.png"})
    cells = ["'=1.png", "-2.png", "'a.png", "''b.png", "größe.png", "img\\9.png"]
    lines = [
        ["Sample", "set", "Label", "Mark"],
        *([cell, "", "Good", "Wrong "] for cell in cells),
        ["a.png", "", "good"],
    ]
    Path("review.csv").write_text("\r\n".join(map(separator.join, lines)), encoding, newline="")
    data = prepared(toy, **{"data.table.label_review": "review.csv"})
    assert list(marks_of(data)) == ["=1.png", "-2.png", "'a.png", "'b.png", "größe.png", "img/9.png"]


def test_the_short_name_of_a_local_path_fits_one_row(run, toy):
    write_parts(toy)
    files = sorted(Path("parts").resolve().glob("*/*/*.png"))
    table = pd.DataFrame({"file": files, "label": [file.parent.name for file in files]})
    table.assign(split=[file.parts[-3] for file in files]).to_csv("labels.csv", index=False)
    toy["data"]["table"]["path"] = "labels.csv"
    held = set(prepared(toy).folds[0].holdout.ids)
    shown = run(Peak()).suspects["sample"]
    assert shown.str.startswith(".../").all()
    assert set(marks_of(with_review(toy, *(shown + ",good,right")))) == held
    with pytest.raises(oodbench.InputError, match="stands for 3 different rows"):
        with_review(toy, ".../0.png,good,wrong")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["img/3.png,good,wrong", "gone.png,good,wrong"], r"label-review.csv, row 3: .* no labelled sample 'gone.png'"),
        (["img/3.png,good,bad"], "row 2: the mark should be right, wrong or unsure, not 'bad'"),
        (["img/3.png,OOD,wrong"], "row 2: the label should be good or bad"),
        (["img/3.png,good,wrong", "img/3.png,good,right"], "row 3: an earlier row has another mark for 'img/3.png'"),
    ],
)
def test_a_mark_that_cannot_be_obeyed_is_refused(toy, rows, lines, message):
    with pytest.raises(oodbench.InputError, match=message):
        with_review(toy, *lines)


def test_a_made_up_defect_has_no_label_to_change(toy, rows):
    toy["data"]["table"]["made_up_defects"] = True
    assert not marks_of(with_review(toy, "img/3.png#blemished,bad,wrong"))


def test_export_obeys_the_marks_of_the_run(run, toy, stages, monkeypatch):
    write_parts(toy)
    lines = [f"{PLANTED[0]},good,wrong", *(f"{name},good,unsure" for name in PLANTED[1:])]
    toy["data"]["table"] |= {"split": None, "label_review": write_review(*lines)}
    toy["backbones"] = {"net": {"use": "frozen"}}
    result = run({"use": "knn", "params": {"k": 1}}, plugins=[stages])
    assert "The test data has 4 of them" in Path("out/leaderboard.md").read_text("utf-8")
    assert not result.scores["sample"].isin(PLANTED[1:]).any()

    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    options = {"plugins": [f"../{stages}"], "quiet": True, "device": "cpu"}
    oodbench.export("../out", "knn", "a.ood", **options)
    bundle = oodbench.load("a.ood", plugins=options["plugins"])
    with pytest.warns(UserWarning, match="4 of 4 are flagged"):  # none of them was learnt, or has set the threshold
        bundle.score([f"../parts/{name}" for name in PLANTED])

    write_review(*lines[:-1], name="../label-review.csv")
    with pytest.raises(oodbench.InputError, match=r"The data \(good\) has changed since the run"):
        oodbench.export("../out", "knn", "b.ood", **options)
