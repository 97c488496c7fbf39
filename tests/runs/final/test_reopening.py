"""A stored run is opened again for export: from any folder, with the same data, in the run's precision."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oodbench
from tests.line.export.support import export_spot, run_spot


def test_export_from_another_folder_and_after_the_data_changed(run, rows, monkeypatch, tmp_path):
    run_spot(run)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    oodbench.export("../out", "spot", "b", plugins=["../spot.py"], quiet=True)
    monkeypatch.chdir(tmp_path)
    Image.new("L", (32, 32), 9).save("img/5.png")
    with pytest.raises(oodbench.InputError, match="has changed since the run"):
        export_spot()


def test_a_run_in_bf16_exports_on_a_cpu(run):
    result = run("energy", overrides={"precision": "bf16"})
    record = json.loads(Path("out/run.json").read_bytes())
    record["protocol"]["precision"] = "auto"  # as a GPU would have left it
    Path("out/run.json").write_text(json.dumps(record))
    assert oodbench.export("out", "energy", "b.ood", quiet=True, frame_check=False)["precision"] == "bf16"
    bundle = oodbench.load("b.ood", device="cpu")
    assert bundle.fitted.batch_builder.accelerator.precision == "bf16"
    measured = result.scores.query("set == 'test'")["score"].to_numpy()
    assert bundle.score(np.load("test.npz")["images"])["score"].to_numpy() == pytest.approx(measured, rel=0.02)


def test_auto_is_recorded_as_what_it_meant(run):
    run("energy")
    assert oodbench.export("out", "energy", "b.ood", quiet=True)["precision"] == "float32"
