"""The locator on ultralytics itself, with far too little training to find anything well."""

import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import oodbench
from tests.conftest import TINY_CDM


@pytest.mark.slow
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


def test_weights_are_matched_to_features_by_name():
    from oodbench_yolo.locator import Yolo, _ultralytics

    def eager(target):
        """An untrained model that sees its second class everywhere."""
        import torch
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel("yolov8n.yaml", nc=2, verbose=False)
        model.names = {0: "Dots", 1: "Edge 1"}
        for branch in model.model[-1].cv3:
            branch[-1].bias.data = torch.tensor([-20.0, 5.0])
        torch.save({"model": model, "train_args": {}}, target)

    with _ultralytics() as (process, _):
        process.submit(eager, Path("best.pt").resolve()).result()
    locator = Yolo(size=64, weights=Path("best.pt"))
    Path("folder").mkdir()
    locator.fit(oodbench.LocatorData([], [], ["edge_1", "dots"], 0, "cpu", print), Path("folder"))
    with locator.open(Path("folder"), "cpu") as locate:
        found = locate(Image.new("L", (200, 90)))
    assert set(found[:, 0]) == {0}
    assert found[:, 5].min() > 0.9
    assert 0 <= found[:, 1:5].min() < found[:, 1:5].max() <= 1
