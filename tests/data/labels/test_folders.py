"""Listing a folder: nested labels, and files that are no parts at all."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import oodbench
from oodbench.data.labels.folders import list_folder
from oodbench.data.sources.listing import find_images
from oodbench.errors import InputError
from tests.conftest import prepared
from tests.data.labels.support import fill, write
from tests.support.line import save_plates


@pytest.mark.parametrize("folder", ["good/rejected", "good/NOK", "bad/false_alarm", "bad/ok"])
def test_a_subfolder_that_says_the_opposite_is_asked_about(cli, folder):
    save_plates("parts/good", range(10))
    save_plates("parts/bad", range(20, 24))
    save_plates(f"parts/{folder}", range(30, 33))
    status, _, error = cli("init", "parts")
    assert (status, folder.lower() in error) == (2, True), error
    assert "7 bad" in cli("init", "parts", "--bad", f"bad,{folder}")[1]


@pytest.mark.parametrize(
    "others",
    [
        ("scratch/normal", "dent/normal"),
        ("bad/left/normal", "bad/right/normal"),
        ("archive/2025/good", "archive/2026/good"),
        ("archive/2025/good", "archive/2025/bad"),
    ],
)
def test_deeper_folders_do_not_displace_the_folders_own_labels(others):
    fill("good", "bad", *others)
    listing = list_folder(Path("parts"), ["good"])
    rows = zip(listing.table.text("file"), listing.table.text("label"), strict=True)
    assert all(file.partition("/")[0] == label.partition("/")[0] for file, label in rows)
    assert not listing.unlabelled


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


@pytest.mark.parametrize("link", ["set/dent/gone.png", "set/monday"])
def test_a_link_to_nowhere_is_bad_input(cli, toy, link):
    write({"good/{n}.png": "good", "dent/{n}.png": "bad"})
    Path(link).symlink_to("nowhere")
    code, _, error = cli("init", "set")
    assert (code, f"{link} is a link to nowhere" in error) == (2, True)
    with pytest.raises(oodbench.InputError, match=f"{link} is a link"):
        prepared(toy, **{"data.ood.odd.path": "set"})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow such names")
def test_a_file_name_that_is_not_utf_8(run, toy, mvtec, cli):
    bottle = mvtec / "bottle"
    (bottle / "test/good/0.png").rename(bottle / "test/good" / os.fsdecode(b"gr\xfcn.png"))
    (bottle / "test/good" / os.fsdecode(b"\xe4.txt")).touch()
    (bottle / "test/crack").rename(bottle / "test" / os.fsdecode(b"ri\xdf"))
    fixed = {"train": {"path": str(bottle / "train/good")}, "test": {"path": str(bottle / "test/good")}}
    fixed["ood"] = {"other": {"path": str(mvtec / "cable/test")}}
    table = {"path": str(bottle), "good": "good", "split": "split", "defect": "defect"}
    toy["backbones"], entry = {}, {"use": "autoencoder", "params": {"widths": [4], "training": {"steps": 2}}}
    for out, data in (("fixed", fixed), ("table", {"table": table})):
        toy["data"] = data
        assert run(entry, out=out).scores["sample"].str.endswith(r"gr\xfcn.png").sum() == 1
    assert cli("init", bottle)[0] == 0
