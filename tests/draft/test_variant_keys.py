"""`init` tells products from lots."""

from pathlib import Path

import pytest

from oodbench.draft.labelled_data import read_labelled_data
from oodbench.draft.options import LabelOptions
from oodbench.draft.variant_keys import variant_keys
from tests.draft.support import drafted, folders
from tests.support.products import GOOD_PARTS, save_products


@pytest.mark.parametrize(
    ("names", "option", "expected"),
    [
        (("bolt", "Nut M6"), None, {"variant": "folder"}),
        (("bolt", "nut"), "none", {"by": ["folder"]}),
        (("set screw", "cam shaft"), None, {"variant": "folder"}),
        (("cam 1", "line b"), None, {"by": ["folder"]}),
        (("lot 7", "lot 8"), None, {"by": ["folder"]}),
        (("monday", "night_shift"), None, {"by": ["folder"]}),
        (("x_20260301", "x_20260302"), None, {"by": ["folder"]}),
        (("1001", "1002"), "folder", {"variant": "folder"}),
    ],
)
def test_folders(names, option, expected):
    folders(**{f"{name}/{label}": 3 for name in names for label in ("good", "bad")})
    labels, keys = read_labelled_data(Path("parts"), LabelOptions())
    assert variant_keys(labels, keys, LabelOptions(variant_column=option)) == expected


@pytest.mark.parametrize("bad", [{}, {"bolt/scratch": 2, "nut/dent": 2}])
def test_products_without_a_folder_called_bad(bad):
    folders(**{"bolt/good": 6, "nut/good": 6}, **bad)
    labels, keys = read_labelled_data(Path("parts"), LabelOptions())
    assert (len(labels.ids), labels.is_bad.sum()) == (12 + sum(bad.values()), sum(bad.values()))
    assert variant_keys(labels, keys, LabelOptions()) == {"variant": "folder"}


@pytest.mark.parametrize("column", ["product", "part_number"])
def test_a_named_column_serves_no_other_key(column):
    save_products("products", {"smooth": 10, "rough": 10}).rename(columns={"Type": column}).to_csv("t.csv", index=False)
    _, keys = read_labelled_data(Path("t.csv"), LabelOptions(variant_column=column))
    assert column not in keys.values()


def test_a_table_of_products(cli):
    table = save_products("products", GOOD_PARTS | {"rare": 10})
    table.drop(columns="split").rename(columns={"Type": "Product"}).to_csv("products.csv", index=False)
    protocol, printed = drafted(cli, "products.csv", "--order-column", "made", "--by", "shift")
    keys = protocol.data.table
    assert (keys.variant, keys.order, keys.by) == ("product", ["made"], ["shift"])
    assert protocol.data.leave_one_out
    assert "rare (10) will have more" in printed
    assert "trial (2) get none" in printed
    assert "columns not used" not in printed
