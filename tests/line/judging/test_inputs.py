"""The forms in which a bundle takes samples, and which of them are paths."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from PIL import Image

import oodbench
from oodbench.line.judging.inputs import Part, gather_parts
from oodbench.protocol.schema import Input
from tests.line.export.support import export_spot, run_spot, score_spot


def gathered(given, kind):
    record = SimpleNamespace(input=Input(kind=kind, size=4), table=None, grey=False, variants={})
    return [(part.name, part.image) for part in gather_parts(given, record, (), None, None)]


def test_a_string_is_the_path_of_an_image():
    given = ["a.png", Part("b.png"), Part(b"bytes"), Part("d.png", name="SN4")]
    expected = [("a.png", Path("a.png")), ("b.png", Path("b.png")), ("2", b"bytes"), ("SN4", Path("d.png"))]
    assert gathered(given, "image") == expected


def test_a_string_is_a_sample_of_text():
    assert gathered("ACGT", "sequence") == [("0", "ACGT")]
    assert gathered(np.array(["ACGT", "TTTT"]), "sequence") == [("0", "ACGT"), ("1", "TTTT")]
    assert gathered([Part("ACGT", name="read 7")], "sequence") == [("read 7", "ACGT")]


def test_paths_images_and_arrays_agree(run, rows):
    run_spot(run)
    export_spot()
    pixels = np.asarray(Image.open("img/0.png"))
    items = ["img/0.png", Path("img/0.png").read_bytes(), Image.open("img/0.png"), pixels, pixels / 255]
    with oodbench.load("b.ood", plugins=["spot.py"]) as bundle:
        table = bundle.score(items)
        assert bundle.score(np.stack([pixels] * 2))["score"].tolist() == table["score"].tolist()[:2]
    assert list(table)[:5] == ["file", "score", "p_value", "verdict", "error"]
    assert list(table)[5:] == ["id", "time", "model", "resembles", "variant", "threshold"]
    assert table["score"].nunique() == 1
    assert set(table["verdict"]) == {"bad"}


def test_files_as_they_come(run, rows, cli):
    run_spot(run)
    export_spot()
    Path("new").mkdir()
    pixels = np.asarray(Image.open("img/4.png"))
    grey = Image.fromarray(pixels)
    grey.save("new/=cmd.PNG")
    Image.fromarray(pixels.astype(np.uint16) * 257).save("new/deep.TIFF")
    grey.convert("P").save("new/palette.png")
    grey.convert("RGBA").save("new/rgba.png")
    (exif := Image.Exif())[0x0112] = 6
    grey.rotate(90).save("new/turned.png", exif=exif)
    Path("new/x_cut.png").write_bytes(Path("img/4.png").read_bytes()[:300])
    Image.new("1", (10_000, 9_000)).save("new/y_huge.png")
    Image.new("L", (32, 32)).save("new/z_black.png")
    for name in ("Thumbs.db", "._a.JPG"):
        Path("new", name).write_bytes(b"x")
    shutil.copy("new/=cmd.PNG", "=1+1.png")
    code, _, error = score_spot(cli, "new", "gone.png", "=1+1.png", "--overlays", "heat")
    table = pd.read_csv("scores.csv")
    assert (code, "Skipped 2" in error) == (1, True)
    assert table["verdict"].tolist() == ["good"] * 5 + ["error"] * 4 + ["good"]
    assert table["score"].nunique() == 1
    for cause, text in zip(
        ("truncated", "80,000,000 pixels", "infinity", "No such file"), table["error"][5:], strict=False
    ):
        assert cause in text
    assert table["file"].iloc[-1] == "'=1+1.png"
    assert len(list(Path("heat/good").iterdir())) == 6
