"""How `init` finds a table's header, encoding and columns."""

import re
from pathlib import Path

import pytest

import oodbench
from tests.conftest import prepared
from tests.data.labels.support import labels_of, write
from tests.draft.support import drafted


@pytest.fixture
def listed():
    write({"好{n}.png": "good", "好1{n}.png": "good", "坏{n}.png": "bad"})
    return [(file.name, "不良" if "坏" in file.name else "良品") for file in sorted(Path("set").iterdir())]


def test_tables_and_mvtec(cli, rows, prints, mvtec):
    table = drafted(cli, "labels.csv")[0].data.table
    assert (table.label, table.group, table.mask, table.good) == ("quality", "part", "mask", ["ok"])
    assert "Say so with --good" in cli("init", "prints")[2]
    table = drafted(cli, "prints", "--good", "1", "--force")[0].data.table
    assert (table.file, table.feature, table.crops) == ("file_name", "feature", True)
    table = drafted(cli, mvtec, "--force")[0].data.table
    assert (table.split, table.category, table.mask) == ("split", "category", "mask")


@pytest.mark.parametrize("separator", [",", ";", "\t", "  "])
def test_a_table_without_a_header_keeps_its_first_row(cli, toy, listed, separator):
    Path("set/labels.csv").write_text("\n".join(map(separator.join, listed)), "utf-8")
    assert cli("init", "set", "--good", "良品")[0] == 0
    assert list(labels_of("set.yaml").ids) == [name for name, _ in listed]
    for columns in ({}, dict(zip(("file", "label"), listed[0], strict=True))):
        toy["data"] = {"table": {"path": "set/labels.csv", "good": "良品", **columns}}
        with pytest.raises(oodbench.InputError, match="has no header"):
            prepared(toy)


def test_rows_above_the_header_are_not_lost(cli, listed):
    Path("set/labels.csv").write_text("\n".join(map(",".join, [listed[0], ("file", "label"), *listed[1:]])), "utf-8")
    assert "row 1 holds data, and lies above the header in row 2" in cli("init", "set", "--good", "良品")[2]


def test_a_tables_encoding(cli, listed):
    Path("set/labels.csv").write_text("\n".join(map(",".join, [("file", "label"), *listed])), "gbk")
    assert "--encoding" in cli("init", "set", "--good", "良品")[2]
    assert "not an encoding" in cli("init", "set", "--encoding", "chinese?!x")[2]
    assert cli("init", "set", "--good", "良品", "--encoding", "gbk")[0] == 0
    assert labels_of("set.yaml").is_bad.sum() == 4
    Path("set/labels.csv").write_text("file,label\n" + "\n".join(f"{name},ok" for name, _ in listed), "gbk")
    assert re.search("there is no file .* read as Windows-1252", cli("init", "set", "--force")[2])


def test_an_unusual_column_of_files_must_be_named(cli, listed):
    Path("set/labels.csv").write_text("\n".join(map(",".join, [("photo", "label"), *listed])), "utf-8")
    assert "Name the column of the images with --file-column" in cli("init", "set", "--good", "良品")[2]
    assert "Did you mean 'photo'?" in cli("init", "set", "--good", "良品", "--file-column", "foto")[2]
    assert cli("init", "set", "--good", "良品", "--file-column", "photo")[0] == 0
