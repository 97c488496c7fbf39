"""A bundle gives verdicts only with the code and the precision that set its threshold."""

import json
from pathlib import Path

import numpy as np
import pytest

import oodbench

BRIGHTEST = """
import oodbench

class Brightest(oodbench.Detector):
    needs = {"images"}

    def score(self, batch):
        pixels = batch.images.flatten(1)
        return FORMULA

@oodbench.hookimpl
def oodbench_detectors():
    return {"brightest": Brightest}
"""


def load_with(formula):
    Path("brightest.py").write_text(BRIGHTEST.replace("FORMULA", formula))
    return oodbench.load("b.ood", plugins=["brightest.py"])


def test_changed_code_gives_no_verdicts(run):
    Path("brightest.py").write_text(BRIGHTEST.replace("FORMULA", "pixels.amax(1)"))
    run("brightest", plugins=["brightest.py"])
    oodbench.export("out", "brightest", "b.ood", plugins=["brightest.py"], quiet=True)
    assert load_with("pixels.amax(1) * 1.00001").threshold == load_with("pixels.amax(1)").threshold
    for formula in ("pixels.amax(1) * 0.99", "pixels.amax(1).clamp(max=0.8)", "pixels.mean(1)"):
        with pytest.raises(oodbench.InputError, match="test pattern.*threshold does not hold"):
            load_with(formula)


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
