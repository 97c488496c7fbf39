"""`init` drafts an order where a column or the names have one, and nowhere else."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oodbench.draft.labelled_data import read_labelled_data
from oodbench.draft.options import LabelOptions
from oodbench.draft.order_keys import order_keys
from oodbench.errors import InputError
from tests.draft.support import drafted


def save(names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 255, (16, 16), dtype=np.uint8)).save(name)


def order_of(path, *named):
    labels, keys = read_labelled_data(Path(path), LabelOptions())
    return order_keys(labels, keys, LabelOptions(order_columns=named), print).get("order")


@pytest.mark.parametrize(
    ("names", "has_order"),
    [
        (["good/img9", "good/img11", "bad/img10"], True),
        (["good/20260301_0", "good/20260302_0", "bad/20260301_1"], True),
        (["2026-03-01/good/0", "2026-03-01/bad/0", "2026-03-02/good/0"], True),
        (["good/000", "good/001", "bad/000"], False),
        (["good/left1", "good/other2", "bad/dent3"], False),
        (["train/good/0", "train/good/1", "test/good/2", "test/dent/3"], False),
    ],
)
def test_names(names, has_order):
    save(f"parts/{name}.png" for name in names)
    assert order_of("parts") == (["file"] if has_order else None)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Taken At", ["2026-03-01", "2026-03-02"], ["taken_at"]),
        ("Time,Date", ["09:00,3/13/26", "08:00,3/14/26"], ["date", "time"]),
        ("time", ["0.31", "0.29"], None),
        ("time", ["09:00", "08:00"], None),
        ("date,serial", ["2026-03-01,A9", "2026-03-01,A10"], ["serial"]),
        ("date", ["2026-03-01", ""], None),
    ],
)
def test_columns(header, cells, expected):
    save(["a.png", "b.png"])
    Path("t.csv").write_text(f"file,label,{header}\na.png,good,{cells[0]}\nb.png,bad,{cells[1]}\n")
    assert order_of("t.csv") == expected


def test_ambiguous_dates_are_asked_about():
    save(["a.png", "b.png"])
    Path("t.csv").write_text("file,label,date\na.png,good,03/04/2026\nb.png,bad,04/03/2026\n")
    with pytest.raises(InputError, match="03/04/2026.*--order-column none"):
        order_of("t.csv")
    assert order_of("t.csv", "none") is None


def test_few_ordered_parts_are_left_out_in_blocks(cli):
    save(f"parts/{'good' if number < 30 else 'bad'}/img{number}.png" for number in range(34))
    protocol, printed = drafted(cli, "parts")
    assert (protocol.data.table.order, protocol.data.leave_one_out, protocol.data.leave_out_fits) == (["file"], True, 5)
    assert "from good/img0.png to bad/img33.png" in printed
