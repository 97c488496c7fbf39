"""Tables as people and spreadsheets save them."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from oodbench.data.sources.tables import MissingColumn, NoHeader, read_table, read_text
from oodbench.errors import InputError

ROWS = [["0007", "NA", "Süd"], ["1e3", "null", "Nord"]]
CLEAN = "part,label,camera\n0007,NA,Süd\n1e3,null,Nord\n"


def table_of(text, columns, encoding="utf-8", **options):
    Path("t.csv").write_bytes(text.encode(encoding))
    return read_table(Path("t.csv"), columns, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("title", ["", "Prüfung 3, Linie 4\r\n\r\n"])
def test_text_stays_text_however_it_was_saved(encoding, separator, title):
    table = table_of(title + CLEAN.replace(",", separator).replace("\n", "\r\n"), ["Part", "label"], encoding)
    assert table.rows == ROWS
    assert table.numbers == ([4, 5] if title else [2, 3])


def test_the_sheet_with_the_columns_is_read():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (["Line 4"], [], ["Part", "Label", "Camera"], *ROWS, [12, True]):
        sheet.append(row)
    workbook.save("t.xlsx")
    table = read_table(Path("t.xlsx"), ["part", "label"])
    assert table.rows == [*ROWS, ["12", "True", ""]]
    assert table.numbers == [4, 5, 6]


def test_whole_numbers_in_parquet_stay_whole_beside_a_gap():
    pd.DataFrame({"part": ["0007", "8"], "lot": pd.array([3, None])}).to_parquet("t.parquet")
    assert read_table(Path("t.parquet"), ["part"]).rows == [["0007", "3"], ["8", ""]]


@pytest.mark.parametrize("word", ["曹锋懊苯", "брак", "encoding: cp1252"])
def test_valid_utf_8_is_never_read_as_windows_1252(word):
    text = "".join(f"{number}.png,{word},Süd\n" for number in range(24))
    Path("t.csv").write_bytes(text.encode())
    assert read_text(Path("t.csv")) == text


def test_another_encoding_must_be_named():
    garbled = table_of("file,label\na.png,良品\n", ["label"], "gbk")
    assert "--encoding" in str(garbled.error(0, "it is odd"))
    named = read_table(Path("t.csv"), ["label"], "gbk")
    assert named.text("label") == ["良品"]
    assert "--encoding" not in str(named.error(0, "it is odd"))
    with pytest.raises(InputError, match="not text in utf-8"):
        read_table(Path("t.csv"), ["label"], "utf-8")


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("a.png good\nb.png bad\n", ["1", "2"], [["a.png", "good"], ["b.png", "bad"]]),
        ("\na b.png;good\n", ["1"], [["a b.png", "good"]]),
        ("a b.png\nc.png\n", ["1"], [["a b.png"], ["c.png"]]),
    ],
)
def test_a_table_without_a_header(text, columns, rows):
    assert table_of(text, columns, header=False).rows == rows


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("files,label\na.png,ok\n", MissingColumn, "no column 'file'. Did you mean 'files'"),
        ("a.png,ok\nb.png,bad\n", NoHeader, "has no header"),
        ("a.png,ok\nfile,label\nb.png,bad\n", InputError, "row 1 holds data, and lies above the header in row 2"),
        ("file,label\na.png,ok,more\n", InputError, "row 2: it has more cells"),
        ("file,label\n", InputError, "a header and no rows"),
        ("", InputError, "is empty"),
    ],
)
def test_each_refusal_has_its_type(text, kind, message):
    with pytest.raises(InputError, match=message) as refusal:
        table_of(text, ["file"])
    assert type(refusal.value) is kind


def test_decimal_commas():
    assert table_of("a;b\n0,5;x\n\N{MINUS SIGN}2;y\n", ["a"]).floats("a") == [0.5, -2]
    with pytest.raises(InputError, match="row 3: the comma in '1,250' may mark decimals or thousands"):
        table_of("a;b\n7;x\n1,250;y\n", ["a"]).floats("a")


def test_what_a_cell_says_of_encodings_is_only_text():
    Path("t.csv").write_text("file,note\nTür.png,encoding=windows-1252\n", "utf-8")
    assert read_table(Path("t.csv"), ["file"]).text("file") == ["Tür.png"]
