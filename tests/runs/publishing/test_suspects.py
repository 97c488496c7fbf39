"""The ranking of good samples that a run stores, and what the terminal says of it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from oodbench.cli.output import summarise
from tests.report.support import ROOT, decoded, pictures_in
from tests.support.mislabelled import PLANTED, Peak, Suspicious, write_parts, write_review


def said(result, capsys):
    capsys.readouterr()
    summarise(result)
    return capsys.readouterr().out


def test_bad_parts_among_the_good_come_first_and_stand_out(run, toy, capsys, cli):
    write_parts(toy)
    result = run(Peak(), Suspicious())
    suspects = result.suspects
    assert set(suspects["detector"]) == {"suspicious"}
    assert suspects["role"].value_counts().to_dict() == {"train": 30, "holdout": 10}
    assert list(suspects["sample"][:4]) == list(suspects["sample"][suspects["stands_out"]]) == PLANTED
    assert list(suspects["score"][:4]) == pytest.approx(np.array([250, 220, 190, 160]) / 255)
    text = said(result, capsys)
    assert "To suspicious, 4 of 40 good images (training and held-out) stand out" in text
    assert f"{PLANTED[0]} (+{suspects['distance'][0]:.1f}), {PLANTED[1]}" in text
    assert "with pictures" in text
    assert len(pictures_in("out/report.html")) == 60

    _, text, _ = cli("report", "out", "--no-pictures")
    assert PLANTED[0] in text and "with pictures" not in text
    assert "data:image/webp" not in Path("out/report.html").read_text("utf-8")


def test_a_clean_folder_reads_as_clean(run, toy, capsys):
    write_parts(toy, planted=[])
    assert "none of 40 good images (training and held-out) stands out." in said(run(Suspicious()), capsys)


def test_without_scores_of_training_samples_the_first_row_ranks_the_holdout(run, toy, capsys):
    write_parts(toy)
    result = run({"use": Peak(), "name": "first"}, Peak(), out="two rows")
    assert result.suspects[["detector", "role"]].drop_duplicates().to_numpy().tolist() == [["first", "holdout"]]
    assert "The training samples are not judged" in said(result, capsys)

    toy["data"]["holdout"] = 0
    result = run(Peak())
    assert result.suspects.empty
    assert "The training samples are not judged" in said(result, capsys)

    toy["data"]["leave_one_out"] = True
    result = run(Peak())
    assert list(result.suspects["sample"][:4]) == PLANTED
    assert "not judged" not in said(result, capsys)


@pytest.mark.parametrize("made_up_defects", [False, True])
def test_a_cross_validation_judges_each_good_image_once(run, toy, made_up_defects):
    write_parts(toy)
    toy["data"]["table"] |= {"split": None, "made_up_defects": made_up_defects}
    toy["data"] |= {"folds": 5, "holdout": 0}
    result = run(Peak(), Suspicious(), seeds=[3, 4])
    tested = result.scores.query("detector == 'peak' and seed == 3 and not is_ood")
    assert sorted(result.suspects["sample"]) == sorted(tested["sample"])
    assert list(result.suspects["sample"][result.suspects["stands_out"]]) == PLANTED


def test_the_pictures_are_those_of_the_samples_that_a_seed_drew(run, toy):
    write_parts(toy)
    toy["data"]["shots"] = 20
    result = run(Suspicious())
    pictures = pd.read_parquet("out/pictures.parquet").merge(result.suspects, on="sample")
    assert (pictures["role"] == "train").sum() == 20
    peaks = [decoded(image).mean(1).max() / 255 for image in pictures["image"]]
    assert peaks == pytest.approx(list(pictures["score"]), abs=0.03)


def test_an_ood_protocol_names_no_local_folder_and_raises_no_alarm(run, toy, capsys):
    toy["data"]["train"]["path"] = str(Path("train.npz").resolve())
    toy["backbones"] = {}
    result = run(Suspicious())
    assert len(result.suspects) == 240
    assert result.suspects["sample"].str.startswith(".../train.npz/").all()
    assert "suspicious has ranked 240 images (training and held-out)." in said(result, capsys)


def test_reviewed_samples_are_no_longer_listed(run, toy, capsys):
    write_parts(toy)
    lines = [f"{PLANTED[0]},good,wrong", f"{PLANTED[1]},good,unsure", f"{PLANTED[2]},good,right"]
    toy["data"]["table"]["label_review"] = write_review(*lines)
    text = said(run(Suspicious()), capsys)
    assert "1 of 38 good images (training and held-out) stands out, apart from those already reviewed" in text
    assert [name in text for name in PLANTED] == [False, False, False, True]
    assert "Labels were reviewed: 1 changed, and 1 left out. No test sample is among them." in text


def test_a_merge_keeps_the_ranking_that_judges_the_training_samples(run, toy, cli):
    write_parts(toy)
    run(Peak(), out="a")
    expected = run(Suspicious(), out="b").suspects
    assert cli("report", "a", "b", "--out", "merged")[0] == 0
    pd.testing.assert_frame_equal(oodbench.load_run("merged").suspects, expected)


def test_a_run_of_an_earlier_release_has_none(capsys):
    result = oodbench.load_run(shutil.copytree(ROOT / "tests/stored/run-v1", "old"))
    assert result.suspects[["sample", "role", "score"]].empty
    assert "Suspicious" not in said(result, capsys)
