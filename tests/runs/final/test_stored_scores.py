"""Export takes the scores that the run has, and they are those that it would compute."""

from pathlib import Path

import pytest

import oodbench
from oodbench.engine.fitted import Fitted
from oodbench.run_directory.store import RunStore
from oodbench.runs.final.final_fit import FinalFit
from tests.support.line import SPOT, save_plates

TINY = {"widths": [4], "latent": 4, "training": {"steps": 2, "batch_size": 4, "validations": 1}}
SPLITS = {
    "fixed": {"table": {"path": "plates", "good": "good", "split": "split"}, "holdout": 0.5},
    "crossed": {"table": {"path": "plates/test", "good": "good"}, "folds": 2, "holdout": 0.2},
    "left out": {
        "table": {"path": "plates/test", "good": "good"},
        "folds": 2,
        "leave_one_out": True,
        "leave_out_fits": 2,
    },
}


def exported():
    manifest = oodbench.export("out", "autoencoder", "b.ood", quiet=True, device="cpu")
    threshold = manifest["threshold"]
    return [
        threshold["value"],
        threshold["false_alarm"]["samples"],
        (threshold["miss"] or {}).get("value", 0),
        *manifest["heat"],
    ]


@pytest.mark.parametrize("split", SPLITS)
def test_nothing_is_scored_or_fitted_again(split, monkeypatch):
    save_plates("plates/train/good", range(40))
    save_plates("plates/test/good", range(100, 130))
    save_plates("plates/test/spot", range(200, 206), SPOT)
    protocol = {
        "version": 1,
        "input": {"size": [8, 12]},
        "data": SPLITS[split],
        "false_alarm": 0.2,
        "detectors": [{"use": "autoencoder", "params": TINY}],
    }
    assert not oodbench.run(protocol, out="out", quiet=True, device="cpu").failed

    def only_empty(self, samples, compute=FinalFit._scores_and_heat):
        assert not len(samples)
        return compute(self, samples)

    with monkeypatch.context() as patch:
        patch.setattr(FinalFit, "_scores_and_heat", only_empty)
        patch.setattr(Fitted, "fit", None)
        from_the_run = exported()

    store = RunStore(Path("out"))
    for file in Path("out/cells").glob("*.safetensors"):
        arrays, info = store.read_cell(file.stem)
        changed = {name: array + 1 for name, array in arrays.items() if name.startswith("scores/")}
        store.write_cell(file.stem, arrays | changed, info)
    assert exported() == pytest.approx(from_the_run, rel=1e-4)  # scores that the fit does not give are not taken
