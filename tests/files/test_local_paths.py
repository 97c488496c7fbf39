"""Nothing that is handed on names a folder of the machine that made it."""

import base64
import json
import re
import zlib
from pathlib import Path

import pandas as pd
import pytest
import yaml

import oodbench
from made_up_run import made_up_run
from oodbench.files.local_paths import LocalPaths, short_names


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("/srv/Acme Corp/line 3/parts", ".../parts"),
        ("/srv/Acme Corp/line 3/parts/good/1.png cannot be read", ".../parts/good/1.png cannot be read"),
        ("beside it, /srv/Acme Corp/line 3/other/notes.txt is gone", "beside it, .../notes.txt is gone"),
        ("No such file: '/mnt/Big Share/My Models/a.pt'", "No such file: '.../a.pt'"),
        (r"in C:\Users\ann\nets\a.pt, and \\nas\acme\b.pt", "in .../a.pt, and .../b.pt"),
        ("knn[bank=/mnt/acme/bank.npy] at ~/acme/x.py:12", "knn[bank=.../bank.npy] at .../x.py:12"),
        ("from ../../acme/parts and file:///mnt/acme/a.zip", "from .../parts and .../a.zip"),
        ("/home/Ann Lee/acme/a.pt is not in /home/Ann Lee", ".../a.pt is not in ~"),
    ],
)
def test_local_paths_in_text_keep_their_last_name(text, hidden, monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ann Lee")
    monkeypatch.setenv("USERPROFILE", "/home/Ann Lee")
    local_paths = LocalPaths({"path": "/srv/Acme Corp/line 3/parts"})
    assert local_paths.hide(text) == hidden
    assert local_paths.hide(hidden) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "https://example.org/data/parts.zip",
        "$DATA/visa/split_csv/1cls.csv",
        "parts/good/1.png and/or cifar10/test/17",
        "300 images/s, 1 / (n + 1), POST /score",
        r"^(.+)/view\d+/(\w+)/x",
    ],
)
def test_other_text_stays(text):
    assert LocalPaths({}).hide(text) == text


def test_paths_that_end_alike_stay_apart():
    short = short_names(["/x/a/best.pt", "/x/b/best.pt", "/x/last.pt", "here/best.pt"])
    assert short == {"/x/a/best.pt": ".../a/best.pt", "/x/b/best.pt": ".../b/best.pt", "/x/last.pt": ".../last.pt"}


def storable_name(file):
    """Returns a file's text, with what a page or a table holds in compressed form."""
    if file.suffix == ".parquet":
        return pd.read_parquet(file).to_csv()
    text = file.read_text("utf-8")
    packed = re.search('id="data-facts">(.*?)</script>', text)
    return text + zlib.decompress(base64.b64decode(json.loads(packed[1]))).decode() if packed else text


def naming(word, *patterns):
    files = [file for pattern in patterns for file in Path().glob(pattern) if file.is_file()]
    assert files
    return [str(file) for file in files if word in storable_name(file)]


def test_a_run_on_absolute_paths_names_no_folder_and_still_exports(toy, rows, stages, cli, tmp_path):
    table = pd.read_csv("labels.csv", dtype=str)
    table["file"] = [str(tmp_path / name) for name in table["file"]]
    table.to_csv("labels.csv", index=False)
    toy |= {"backbones": {"net": {"use": "frozen"}}, "detectors": [{"use": "knn", "params": {"k": 1}}]}
    Path("toy.yaml").write_text(yaml.safe_dump(toy))
    plugin = ["--plugin", tmp_path / stages]
    setting = f"data.table.path={tmp_path / 'labels.csv'}"
    assert cli("run", tmp_path / "toy.yaml", "--set", setting, "--out", "out", "--executor", "inline", *plugin)[0] == 0
    assert naming(tmp_path.name, "out/*") == []
    assert oodbench.load_run("out").scores["sample"].nunique() == len(table)
    assert cli("export", "out", "knn", "--out", "knn.ood", "--false-alarm", 0.2, *plugin)[0] == 0
    assert tmp_path.name.encode() not in Path("knn.ood").read_bytes()

    table.assign(sample=table["file"], score=range(len(table))).to_csv("theirs.csv", index=False)
    assert cli("report", "out", "--out", "merged", "--add", "tool=theirs.csv")[0] == 0


def test_the_reports_on_a_stored_run_name_no_folder(cli):
    store = made_up_run(Path("run"), {"a": [], "b": []}, {"test": 20, "near": 20})
    scores = store.read_table("scores")
    store.write_table("scores", scores.assign(sample="/mnt/acme/" + scores["sample"]))
    record = store.read_record().to_dict()
    record["rows"][0] |= {"notes": ["read /mnt/acme/a.pt"], "params": {"bank": "/mnt/acme/bank.npy"}}
    record["rows"].append(
        record["rows"][1] | {"name": "c", "status": "failed", "reason": "no '/mnt/acme/c'", "cells": []}
    )
    record |= {"command": """oodbench run a.yaml --set 'x="/mnt/acme/x"'""", "warnings": ["/mnt/acme/1.png is dark"]}
    store.write_record(record)
    assert cli("report", "run", "--site", "site", "--latex", "t.tex", "--csv", "t.csv", "--index", "t.md")[0] == 0
    assert cli("report", "run", "--out", "merged")[0] == 0
    assert naming("acme", "run/report.html", "run/leaderboard.md", "t.*", "site/**/*", "merged/*") == []
    assert "c failed: no '.../c'" in Path("run/leaderboard.md").read_text("utf-8")


def test_regular_expressions_are_no_paths():
    protocol = {"data": {"table": {"group_pattern": r"\d+", "view_marks": [r"/[^/]+$", r"^(\w+_\d+)"]}}}
    assert LocalPaths(protocol).hide(protocol) == protocol
