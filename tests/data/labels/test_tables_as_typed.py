"""Tables as people type and save them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oodbench
from tests.conftest import HEADER, prepared


def test_a_table_as_a_spreadsheet_saves_it(toy, rows):
    clean = prepared(toy)
    messy = [
        line.replace(",", ";").replace("/", "\\").replace(";ok", ";OK " if i % 2 else ";ok")
        for i, line in enumerate(rows)
    ]
    Path("labels.csv").write_text(
        "\r\n".join(["Line 4;;", HEADER.upper().replace(",", ";"), ";;", *messy]), "utf-8-sig"
    )
    for file in Path("img").glob("*-mask.png"):
        Image.fromarray(255 * np.asarray(Image.open(file))).save(file)
    again = prepared(toy)
    assert again.fingerprint() == clean.fingerprint()
    masks = [data.folds[0].tests["test"].masks.read() for data in (clean, again)]
    assert masks[0].any()
    assert (masks[0] == masks[1]).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5.png,ok", "5.png,okk", "row 7: the label 'okk' is neither"),
        ("img/5.png", "img/gone.png", "row 7: there is no file"),
        (",ok,", ",good,", "has the label 'ok'"),
    ],
)
def test_mistakes_in_a_table(toy, rows, old, new, message):
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace(old, new))
    with pytest.raises(oodbench.InputError, match=message):
        prepared(toy)
