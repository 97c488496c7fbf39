"""A kind of sample that one plugin file adds: through a run, the cache, a worker process and a bundle."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from tests.conftest import scores_of

PLUGIN = """
from dataclasses import dataclass
import numpy as np
import oodbench

@dataclass
class Spectrum(oodbench.SampleKind):
    gain: float = 1.0

    def input_shape(self, spec):
        return (spec.size,)

    def decode(self, item, spec):
        return self.gain * np.asarray(item)

    def preview(self, item, spec):
        return f"</script><b>{item[0]:.6f}\\n" + "long " * 100

class Distance(oodbench.Detector):
    needs = {"inputs"}

    def fit(self, data):
        self.mean = data.train.map(lambda batch: batch.inputs).mean(0)

    def score(self, batch):
        return (batch.inputs - self.mean).norm(dim=1)

@oodbench.hookimpl
def oodbench_kinds():
    return {"spectrum": Spectrum}

@oodbench.hookimpl
def oodbench_formats():
    return {".spectra": lambda path: oodbench.Records(np.loadtxt(path), files=[path])}

@oodbench.hookimpl
def oodbench_detectors():
    return {"distance": Distance}
"""


@pytest.fixture
def spectra(toy):
    """Makes the toy protocol one of spectra, and returns them by set."""
    Path("spectra.py").write_text(PLUGIN)
    random = np.random.default_rng(0)
    means = {"train": 0, "test": 0, "odd": 1, "fresh": 0}
    sets = {name: random.normal(mean, 0.1, (40, 12)) for name, mean in means.items()}
    for name, values in sets.items():
        np.savetxt(f"{name}.spectra", values)
    toy["input"] = {"kind": "spectrum", "size": 12}
    toy["backbones"] = {}
    toy["data"] = {
        "train": {"path": "train.spectra"},
        "validation": {"path": "fresh.spectra"},
        "test": {"path": "test.spectra"},
        "ood": {"odd": {"path": "odd.spectra"}},
    }
    return sets


def distances(spectra):
    return np.linalg.norm(spectra["odd"] - spectra["train"].mean(0), axis=1)


def test_a_run_scores_them_unrounded_and_notices_the_kind_s_parameters(run, toy, spectra):
    result = run("distance", "autoencoder", plugins=["spectra.py"])
    assert scores_of(result, "distance", "odd") == pytest.approx(distances(spectra), rel=1e-5)
    assert result.record["rows"][1]["reason"] == "it works on images, and this protocol has spectrums"
    toy["input"]["params"] = {"gain": 3}
    result = run("distance", plugins=["spectra.py"], executor="process")
    assert scores_of(result, "distance", "odd") == pytest.approx(3 * distances(spectra), rel=1e-5)


def test_the_page_has_their_previews_where_it_would_have_pictures(run, cli, spectra):
    result = run("distance", plugins=["spectra.py"])
    shown = pd.read_parquet("out/pictures.parquet").set_index("sample")["text"]
    for name in ("test", "odd", "fresh"):
        for row, values in enumerate(spectra[name]):
            assert shown[f"{name}.spectra/{row}"].startswith(f"</script><b>{values[0]:.6f}\n")
    assert set(shown.str.len()) == {400}

    secret = f"{spectra['odd'][3, 0]:.6f}"
    page = (result.out / "report.html").read_text()
    assert secret in page and "</script><b>" not in page
    assert cli("report", "out", "--site", "site", "--plugin", "spectra.py")[0] == 0
    assert secret not in Path("site/out/report.html").read_text()
    assert cli("report", "out", "--no-pictures", "--plugin", "spectra.py")[0] == 0
    assert secret not in (result.out / "report.html").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "spectra"}, "input.kind: unknown kind 'spectra'. Did you mean 'spectrum'"),
        ({"params": {"gian": 2}}, "input.params.gian: unknown parameter. Did you mean 'gain'"),
        ({"size": 10}, r"train.spectra/0 cannot be read.*shape \(12,\), and the protocol's input has \(10,\)"),
        ({"params": {"gain": float("inf")}}, "it holds NaN or infinity"),
    ],
)
def test_mistakes_are_named(run, toy, spectra, keys, message):
    toy["input"] |= keys
    with pytest.raises(oodbench.InputError, match=message):
        run("distance", plugins=["spectra.py"])
