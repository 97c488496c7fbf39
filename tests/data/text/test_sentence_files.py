import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import oodbench
from oodbench.data.text.kind import Text

SENTENCES = ["NA", "null", "0007", 'say "hi", then; go', '"Stop" he said', "two\nlines", "café \u2028 東京", "=1+1"]
LABELS = ["b", "a"] * 4
FRAME = pd.DataFrame({"Text": SENTENCES, "label": LABELS})
WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path),
    "b.csv": lambda path: FRAME.to_csv(path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"),
    "a.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "a.parquet": FRAME.to_parquet,
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, force_ascii=False),
    "a.json": lambda path: FRAME.to_json(path, orient="records", indent=2),
}


def read(name, content=None, **params):
    if content is not None:
        Path(name).write_text(content, "utf-8")
    return Text(**params).read(Path(name), None)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_sentences(name):
    WRITERS[name](name)
    records = read(name)
    assert records.items == SENTENCES
    assert [records.classes[label] for label in records.labels] == LABELS


@given(st.lists(st.text('ab ,;"\t\n|', min_size=1).map(lambda text: f"a{text}b"), min_size=1), st.sampled_from(",;"))
def test_whatever_pandas_quotes_is_read_back(tmp_path_factory, sentences, separator):
    file = tmp_path_factory.getbasetemp() / "any.csv"
    pd.DataFrame({"text": sentences, "label": "x"}).to_csv(file, sep=separator, index=False)
    assert read(file).items == sentences


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", 'text\tlabel\n"Hi" he said\tx\n"open\tx\nshut"\tx\n', ['"Hi" he said', '"open', 'shut"']),
        ("a.csv", 'text,label\n"open,x\nnext,x\n"a, b",x\n', ['"open', "next", "a, b"]),
        ("a.csv", 'text\nyes, please\n\n"no, thanks"\nwell,\n', ["yes, please", "no, thanks", "well,"]),
        ("a.csv", "sentence,label\nhi,text\nbye,call\n", ["hi", "bye"]),
        ("a.jsonl", '{"text": null}\n\n{"text": NaN}\n{"text": 12}\n{}', ["", "", "12", ""]),
        ("a.txt", "one, 1\n\ntwo\n", ["one, 1", "two"]),
    ],
)
def test_files_as_they_are_typed(name, content, expected):
    assert read(name, content).items == expected


def test_columns_may_be_named_and_a_hub_files_classes_keep_their_order():
    records = read("a.csv", "Query,Intent\nhi,Greet\n", text="query", label="intent")
    assert (records.items, records.classes, records.ids) == (["hi"], ["greet"], ["row 2"])
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["pos", "neg"]}}}})}
    Path("split").mkdir()
    for number in (0, 1):
        parquet.write_table(
            pa.table({"text": ["a"], "label": [1 - number]}, metadata=metadata), f"split/{number}.parquet"
        )
    assert (read("split").labels, read("split").classes) == ([1, 0], ["pos", "neg"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nhi,x\n\nbye,\n", "a.csv, row 4: 'label' is empty"),
        ("a.csv", "text,label\nhi,x\nyes, please,x\n", "row 3: it has more cells than the header"),
        ("a.csv", "query,intent\nhi,greet\ntell mum I am late,text\nbye,greet\n", "intent, query.*text: NAME"),
        ("a.jsonl", '{"text": ["hi"]}\n', "row 1: 'text' holds a list"),
        ("a.jsonl", '{"text": "hi"}\n{"text": "cut\n', "line 2: it is not JSON"),
        ("a.jsonl", '{"query": "hi"}\n', "no column 'text'.*query"),
        ("a.docx", "", "should be a file of sentences"),
    ],
)
def test_a_fault_is_named_with_its_row(name, content, message):
    with pytest.raises(oodbench.InputError, match=message):
        read(name, content)
