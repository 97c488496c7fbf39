"""What a folder's name says about its images, and which files are no parts at all."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from oodbench.data.sources.files import find_images
from oodbench.errors import InputError
from oodbench.protocol.loading import load
from tests.conftest import prepared
from tests.data.parts.test_leaks import numbered, photograph, written


def fill(*folders):
    photograph(*numbered("{view}/{n}.png", 6, folders))


def counts():
    """Returns the good and the bad images of the protocol that init wrote."""
    return np.bincount(prepared("parts.yaml").parts.labels.is_bad).tolist()


@pytest.mark.parametrize("name", ["golden_samples", "to_check", "tuesday", "no_scratch", "cracks_to_review"])
@pytest.mark.parametrize("options", [(), ("--good", "good")])
def test_an_unknown_subfolder_is_asked_about(cli, name, options):
    fill("good", "Scratches", name)
    code, _, error = cli("init", "parts", *options)
    assert (code, f"Does '{name}' mean good or bad?" in error) == (2, True)
    assert cli("init", "parts", "--unlabelled", name)[0] == 0
    assert counts() == [6, 6]


def test_a_known_layout_names_its_defects_only_among_the_tested(cli):
    fill("train/good", "test/good", "test/thread_side")
    assert cli("init", "parts")[0] == 0
    assert counts() == [12, 6]
    fill("train/tuesday", "test/to_check")
    assert "Does 'to_check' mean good or bad? And tuesday?" in cli("init", "parts", "--force")[2]


def test_a_written_protocol_does_not_take_unchecked_images_for_bad():
    fill("good", "to_check")
    with pytest.raises(InputError, match="'to_check' is neither good"):
        prepared(written())


def test_repeated_options_add_up(cli):
    fill("day", "night", "dusk", "a", "b", "x", "y")
    options = ["--good", "day,dusk", "--good", "night", "--bad", "a", "--bad", "b"]
    assert cli("init", "parts", *options, "--unlabelled", "x", "--unlabelled", "y")[0] == 0
    assert counts() == [18, 12]


@pytest.mark.parametrize("splits", ["train val", "train validation", "train valid test", "train test"])
@pytest.mark.parametrize(("good", "bad", "options"), [("normal", "abnormal", ()), ("0", "1", ("--good", "0"))])
def test_no_side_of_a_split_is_dropped(cli, splits, good, bad, options):
    sides = splits.split()
    fill(*(f"{side}/{label}" for side in sides for label in (good, bad)))
    assert cli("init", "parts", *options)[0] == 0
    assert counts() == [6 * len(sides)] * 2
    tested = {name.split("/")[0] for fold in prepared("parts.yaml").folds for name in fold.tests["test"].samples.ids}
    assert tested == ({"test"} if "test" in sides else set(sides))


def test_a_written_split_without_a_test_side_tests_on_validation():
    fill("train/good", "val/good", "val/bad")
    (fold,) = prepared(written(split="split")).folds
    assert {name.split("/")[0] for name in fold.tests["test"].samples.ids} == {"val"}


@pytest.mark.parametrize("litter", ["@eaDir/0.png", ".thumbnails", "#recycle", "__MACOSX", "$RECYCLE.BIN", "@__thumb"])
def test_a_systems_litter_is_no_part(litter):
    fill("good", f"good/{litter}", f"{litter}/good")
    assert [file.parent for file in find_images(Path("parts"))[0]] == [Path("parts/good")] * 6


@pytest.mark.parametrize(("form", "kind"), [("zip", "a zip"), ("tar", "a tar"), ("gztar", "a compressed")])
def test_an_archive_is_named_for_what_it_is(cli, toy, form, kind):
    fill("good", "bad")
    archive = shutil.make_archive("mailed/parts", form, "parts")
    for arguments in (("init", archive), ("init", "mailed"), ("run", archive)):
        assert f"is {kind} archive. Unpack it" in cli(*arguments)[2]
    with pytest.raises(InputError, match=f"is {kind} archive"):
        prepared(toy, **{"data.train.path": archive})


@pytest.mark.parametrize("start", [b"RIFF\x10\0\0\0AVI LIST", b"\0\0\0\x18ftypmp42", b"\x1a\x45\xdf\xa3"])
def test_a_video_is_named_for_what_it_is(cli, start):
    fill("good", "bad")
    Path("clip").write_bytes(start + bytes(range(256)))
    assert "clip is a video" in cli("init", "clip")[2]
    shutil.copy("clip", "parts/good/clip.png")
    assert "it is a video" in cli("init", "parts")[2]


def test_parts_are_not_cropped_unless_the_protocol_says_so():
    inputs = [{}, {"size": 64}, {"resize": "crop"}, {"resize_to": 40}]
    resizes = [load(written() | {"input": keys}, {}).protocol.input.resize for keys in inputs]
    assert resizes == ["stretch", "stretch", "crop", "crop"]
