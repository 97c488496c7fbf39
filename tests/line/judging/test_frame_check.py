"""Frames of a faulty camera get the verdict `error`, and good frames do not."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter

import oodbench
from oodbench.line.judging.frame_check import fit_frame_check
from oodbench.protocol.schema import Input
from tests.support.line import PLUGIN, PLUGINS, SPOT, export, faulty_frames, load, plate, run_plates

INPUT = Input(size=(32, 48), resize="stretch")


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


def test_a_decoder_that_ignores_exif_gets_the_proportions_that_it_reads():
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    for folder, seeds, spot in (("train", range(20), None), ("test", range(20, 24), None), ("odd", [30, 31], SPOT)):
        Path(folder).mkdir()
        for seed in seeds:
            plate(seed, spot).save(f"{folder}/{seed}.jpg", exif=sideways)
    Path("plates.py").write_text(PLUGIN)
    protocol = {
        "version": 1,
        "input": {"size": [32, 48], "resize": "stretch", "decoder": "pillow"},
        "data": {"train": {"path": "train"}, "test": {"path": "test"}, "ood": {"odd": {"path": "odd"}}, "holdout": 0.5},
        "detectors": ["brightest"],
    }
    oodbench.run(protocol, plugins=PLUGINS, out="out", quiet=True, device="cpu")
    export("brightest", "b.ood", false_alarm=0.2)
    assert load("b.ood").score("test")["error"].tolist() == [""] * 4


def test_neither_evened_exposure_nor_ignored_areas_hide_a_dead_camera():
    marks = np.zeros((64, 96), np.uint8)
    marks[:, :60] = 255
    Image.fromarray(marks).save("ignore.png")
    run_plates("brightest", exposure="even", ignore="ignore.png")
    export("brightest", "b.ood")
    noise = np.random.default_rng(0).integers(0, 12, (64, 96, 3), dtype=np.uint8)
    errors = load("b.ood").score([noise, noise * 0 + 110])["error"]
    assert ("too dark" in errors[0], "blank" in errors[1]) == (True, True)
