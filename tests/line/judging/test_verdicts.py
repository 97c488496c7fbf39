"""What a bundle says beside good and bad: faulty frames, the review band, boxes and drift."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from scipy import stats

import oodbench
from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.line.bundle.record import RateRecord
from oodbench.line.judging.defects import defect_boxes
from oodbench.line.judging.drift import DriftMonitor
from oodbench.line.judging.frame_check import fit_frame_check
from oodbench.protocol.schema import Input
from oodbench.stats.thresholds.rules import Rule
from tests.support.line import PLUGIN_OPTION, SPOT, export, faulty_frames, load, plate, run_plates, save_plates

INPUT = Input(size=(32, 48), resize="stretch")


@pytest.fixture
def bundle():
    run_plates("brightest")
    export("brightest", "b.ood")
    return load("b.ood")


def test_a_faulty_frame_is_never_good(bundle):
    frames = faulty_frames() | {"blurred": np.asarray(plate(8).filter(ImageFilter.GaussianBlur(2.2)))}
    table = bundle.score(list(frames.values()))
    assert set(table["verdict"]) == {"error"}
    assert [cause for cause, error in zip(frames, table["error"], strict=True) if cause not in error] == []
    assert table["score"].notna().all()
    assert "0 of 24 held-out good frames" in bundle.card
    assert not bundle.score([plate(9).resize((300, 200)), plate(9, (0, 0, 30, 30))])["error"].any()
    export("brightest", "off.ood", frame_check=False)
    assert not load("off.ood").score(list(frames.values()))["error"].any()


@pytest.mark.parametrize("count", [4, 40])
def test_good_frames_pass_the_check(count):
    """Light varies by a tenth, and sharpness somewhat."""

    def frame(seed):
        gain, blur = np.random.default_rng(seed).normal([1, 0.4], [0.1, 0.1])
        return plate(seed).filter(ImageFilter.GaussianBlur(abs(float(blur)))).point(lambda value: value * gain)

    check = fit_frame_check(map(frame, range(count)), INPUT, boxed=False)
    assert sum(bool(check.fault(frame(seed))) for seed in range(1000, 1400)) < 0.005 * 400


def test_a_dead_frame_among_the_training_images_sets_no_limit():
    black = Image.new("RGB", (96, 64))
    assert "blank" in fit_frame_check([*map(plate, range(30)), black], INPUT, boxed=False).fault(black)


def test_neither_evened_exposure_nor_ignored_areas_hide_a_dead_camera():
    marks = np.zeros((64, 96), np.uint8)
    marks[:, :60] = 255
    Image.fromarray(marks).save("ignore.png")
    run_plates("brightest", exposure="even", ignore="ignore.png")
    export("brightest", "b.ood")
    noise = np.random.default_rng(0).integers(0, 12, (64, 96, 3), dtype=np.uint8)
    errors = load("b.ood").score([noise, noise * 0 + 110])["error"]
    assert ("too dark" in errors[0], "blank" in errors[1]) == (True, True)


def test_boxes_are_in_the_originals_pixels(bundle):
    two = plate(300, SPOT)
    two.paste((255, 255, 255), (8, 40, 16, 48))
    good, one, both = bundle.stream([plate(301), plate(300, SPOT).resize((288, 192)), two])
    assert good.boxes == []
    assert np.abs(np.array(one.boxes[0]) - 3 * np.array(SPOT)).max() <= 9
    assert np.abs(np.array(sorted(both.boxes[:2])) - [(8, 40, 16, 48), SPOT]).max() <= 3
    faint = np.zeros((5, 5))
    faint[1, 3] = 1
    assert defect_boxes(faint, usual=0, peak=9) == [(3, 1, 4, 2)]


def test_extra_columns_come_last_and_on_request(bundle, cli):
    assert cli("score", "b.ood", "plates/test", "--extra", "boxes,warning", *PLUGIN_OPTION)[0] == 0
    table = pd.read_csv("scores.csv")
    assert list(table) == ["file", "score", "p_value", "verdict", "error", "warning", "boxes"]
    assert table["boxes"].notna().tolist() == (table["verdict"] == "bad").tolist()
    in_python = bundle.score("plates/test", extra=["boxes"])
    assert json.loads(table["boxes"].iloc[-1]) == [list(box) for box in in_python["boxes"].iloc[-1]]
    assert "Did you mean 'boxes'" in cli("score", "b.ood", "plates", "--extra", "box", *PLUGIN_OPTION)[2]


def test_stream_does_not_wait_for_a_batch(bundle):
    taken = []

    def camera():
        for seed in range(3):
            taken.append(seed)
            yield plate(seed)

    assert [len(taken) for _ in bundle.stream(camera())] == [1, 2, 3]


def test_drift_is_reported_while_it_happens(bundle):
    usual, brighter = map(plate, range(400, 440)), (plate(seed).point(lambda v: v + 25) for seed in range(440, 480))
    assert not any(verdict.warning for verdict in bundle.stream(usual))
    with pytest.warns(UserWarning, match="flagged"):
        warned = [bool(verdict.warning) for verdict in bundle.stream(brighter)]
    assert (warned[0], warned[-1]) == (False, True)


@pytest.mark.parametrize(("shift", "warned"), [(0, (0, 0.05)), (-1.5, (0.9, 1)), (1.5, (0.9, 1))])
def test_how_often_drift_is_found(shift, warned):
    found = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        good = np.sort(random.normal(size=59))
        rate = RateRecord(value=0.05, low=0, high=0.12, events=2, samples=59, parts=59)
        monitor = DriftMonitor(good, good[-3], rate)
        found.append(any([monitor.add(score) for score in random.normal(shift, size=150)]))  # noqa: C419
    assert warned[0] <= np.mean(found) <= warned[1]


def test_the_review_band(cli):
    run_plates("brightest")
    status, out, _ = cli("export", "out", "brightest", "--out", "b.ood", "--review", 0.3, *PLUGIN_OPTION)
    assert (status, "Good samples sent to review: 29.2%" in out) == (0, True)
    save_plates("new", range(500, 540))
    assert "for review" in cli("score", "b.ood", "new", *PLUGIN_OPTION)[1]
    table, threshold = pd.read_csv("scores.csv"), load("b.ood").manifest["threshold"]
    edges = [-np.inf, threshold["review"]["value"], threshold["value"], np.inf]
    assert table["verdict"].tolist() == pd.cut(table["score"], edges, labels=["good", "review", "bad"]).tolist()
    for share, message in ((0.01, "99 is the least"), (0.99, "no part to be called good"), (5, "a fraction")):
        with pytest.raises(oodbench.InputError, match=message):
            export("brightest", "c.ood", review=share)
    assert not Path("c.ood").exists()


def test_the_band_holds_its_share_of_new_parts():
    shares, none = [], CalibrationScores(np.empty(0), np.empty(0))
    for seed in range(300):
        good = CalibrationScores(np.random.default_rng(seed).normal(size=39), np.arange(39))
        threshold = Rule("false_alarm", 0.05, review=0.2).apply(good, none)
        shares.append(stats.norm.cdf(threshold["value"]) - stats.norm.cdf(threshold["review"]["value"]))
    assert np.mean(shares) == pytest.approx(0.2, abs=3 * stats.sem(shares))
