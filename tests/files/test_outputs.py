"""No command replaces one of its inputs, or a file of the user's."""

from pathlib import Path

import pytest
from PIL import Image

import oodbench
from oodbench.errors import InputError
from oodbench.files.outputs import OutputType, check_output, starts_with


def test_an_output_may_not_be_an_input(run, toy, rows, cli):
    toy["detectors"], toy["backbones"] = ["autoencoder"], {}
    run(overrides={"detectors.autoencoder.params": {"widths": [4], "training": {"steps": 2}}})
    oodbench.export("out", "autoencoder", "b.ood", quiet=True)
    assert cli("score", "b.ood", "img/0.png", "--out", "v.csv", "--overlays", "o")[0] == 0
    assert cli("score", "b.ood", "img/0.png", "--out", "v.csv", "--overlays", "o")[0] == 0
    Image.new("L", (20, 20)).save(next(Path("o").rglob("*.png")))
    assert cli("report", "out", "--out", "m")[0] == 0
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file() and "cache" not in file.parts}
    for command in (
        "score b.ood v.csv --out img/../v.csv",
        "score b.ood img/0.png --out v.csv --overlays o",
        "init labels.csv --good ok --out labels.csv --force",
        "report out --csv out/scores.parquet",
        "report out --csv t --latex t",
        "report m --out m",
    ):
        assert cli(*command.split())[0] == 2, command
    assert all(file.read_bytes() == content for file, content in before.items())


def test_only_a_file_of_the_given_type_is_replaced():
    notes = OutputType("a file of notes", starts_with("# Notes\n"))
    Path("windows.md").write_bytes(b"# Notes\r\nours")
    Path("binary.md").write_bytes(b"\xff\xfe# Notes\n")
    Path("folder.md").mkdir()
    check_output(Path("new.md"), notes)
    check_output(Path("windows.md"), notes)
    for name in ("binary.md", "folder.md"):
        with pytest.raises(InputError, match="is not a file of notes. Move it, or choose another --notes"):
            check_output(Path(name), notes, option="--notes")
