"""The locator on ultralytics itself, with far too little training to find anything well."""

import sys
import zipfile
from pathlib import Path

import pytest

import oodbench
from conftest import TINY_CDM


def test_yolo_trains_in_its_own_process_and_leaves_no_pickle(run, prints):

    prints.assign(split=["test" if "003" in name else "train" for name in prints["file_name"]]).to_csv(
        "prints/metadata.csv"
    )
    locator = {"use": "yolo", "size": 64, "epochs": 1, "confidence": 0}
    overrides = {"locator": locator, "data.table": {"boxes": "detected", "split": "split"}}
    with pytest.raises(oodbench.InputError, match="the locator misses .* Train it longer"):
        run({"use": "multihead_cdm", "params": TINY_CDM}, overrides=overrides)
    (folder,) = Path("cache/locators").glob("*/content")
    assert sorted(file.name for file in folder.iterdir()) == ["model.json", "weights.safetensors"]
    assert "ultralytics" not in sys.modules
    assert not zipfile.is_zipfile(folder / "weights.safetensors")


def test_a_missing_extra_is_named(run, prints, monkeypatch):
    monkeypatch.delitem(sys.modules, "oodbench_yolo.locator", raising=False)
    monkeypatch.setitem(sys.modules, "ultralytics", None)
    with pytest.raises(oodbench.InputError, match="the extra 'yolo', which is under the AGPL"):
        run("feature_type", overrides={"locator.use": "yolo", "data.table.boxes": "detected"})
