"""A small production line for tests: pictures of plates, and a run on them."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import oodbench
from tests.conftest import STAGES

SPOT = (60, 20, 72, 32)  # left, top, right and bottom
PLUGIN = (
    STAGES
    + """
class Brightest(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.mean = data.train.map(lambda batch: batch.images).mean(0)

    def score(self, batch):
        heat = (batch.images - self.mean).abs().mean(1)
        return oodbench.Scores(heat.amax((1, 2)), heat)

@oodbench.hookimpl
def oodbench_detectors():
    return {"brightest": Brightest}
"""
)
SMALL_ENSEMBLE = {  # the parameters of `patch_ensemble` on the plugin's backbones
    "members": [
        {"use": "patch_relative", "params": {"layers": ["layer2"], "bank": 500}},
        {"use": "patch_relative", "params": {"layers": ["layer3"], "bank": 500, "dimensions": 64}},
        {"use": "patch_layout", "params": {"layers": ["layer2"]}},
    ]
}
PLUGINS = ["plates.py"]
PLUGIN_OPTION = ["--plugin", "plates.py"]


def plate(seed, spot=None, size=(96, 64)):
    """A grey plate with a grid of lines and some noise. `spot` is a box that is painted bright."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(size[::-1])
    pixels = (
        90 + 50 * ((rows % 8 < 3) | (columns % 8 < 3))[..., None] + random.normal([10, 0, -10], 6, (*size[::-1], 3))
    )
    if spot:
        pixels[spot[1] : spot[3], spot[0] : spot[2]] = 250
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encoded(image, kind="PNG"):
    image.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def save_plates(folder, seeds, spot=None):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        plate(seed, spot).save(f"{folder}/{seed}.png")


def run_plates(*detectors, good=60, **inputs):
    """Runs the detectors on plates in MVTec's layout. 40% of the good training plates are held out."""
    Path("plates.py").write_text(PLUGIN)
    if not Path("plates").exists():
        save_plates("plates/train/good", range(good))
        save_plates("plates/test/good", range(100, 106))
        save_plates("plates/test/spot", range(200, 206), SPOT)
    protocol = {
        "version": 1,
        "input": {"size": [32, 48], "resize": "stretch"} | inputs,
        "data": {"table": {"path": "plates", "good": "good", "split": "split"}, "holdout": 0.4},
        "backbones": {"net": {"use": "frozen"}},
        "detectors": list(detectors),
    }
    result = oodbench.run(protocol, plugins=PLUGINS, out="out", quiet=True, device="cpu")
    assert not result.failed
    return result


def export(name, out, **options):
    return oodbench.export("out", name, out, plugins=PLUGINS, quiet=True, device="cpu", **options)


def load(bundle):
    return oodbench.load(bundle, plugins=PLUGINS, device="cpu")


def faulty_frames():
    """Frames of a camera that has gone wrong, by a word of the cause that the bundle should name."""
    pixels = np.asarray(plate(7)).astype(float)
    frames = {
        "blank": np.full_like(pixels, 120),
        "dark": pixels / 4,
        "bright": pixels * 2.2,
        "proportions": pixels[:, :64],
        "nearly blank": 120 + (pixels - 120) / 10,
        "blurred: its horizontal": np.broadcast_to(pixels.mean(1, keepdims=True), pixels.shape),
        "blurred: its vertical": np.broadcast_to(pixels.mean(0, keepdims=True), pixels.shape),
    }
    return {cause: frame.clip(0, 255).astype(np.uint8) for cause, frame in frames.items()}
