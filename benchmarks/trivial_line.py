"""A line that costs next to nothing to judge, for measuring all that surrounds the detector. It is also the plugin."""

import io
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import oodbench

PLUGIN = Path(__file__).resolve()
SIDE = 8
STEP = 1000  # that each update adds to all scores


class FirstPixel(oodbench.Detector):
    """Scores an image by the grey level of its first pixel. Updates raise it, so it shows which model gave it."""

    needs = {"images"}

    def fit(self, data: oodbench.FitData) -> None:
        self.offset = 0

    def extend_fit(self, data: oodbench.FitData) -> None:
        self.offset += STEP

    def score(self, batch: oodbench.Batch) -> torch.Tensor:
        return (255 * batch.images[:, 0, 0, 0]).round() + self.offset


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, type]:
    return {"first_pixel": FirstPixel}


def level_of(part: int) -> int:
    """Returns the grey level of a part's first pixel. One part in a hundred is bright, and so bad."""
    return 250 if part % 100 == 99 else part * 37 % 199


def picture(part: int) -> bytes:
    """Returns a tiny PGM file that no other part has."""
    pixels = (bytes([level_of(part)]) + part.to_bytes(7)).ljust(SIDE * SIDE, b"x")
    return f"P5 {SIDE} {SIDE} 255\n".encode() + pixels


def export_bundle(folder: Path) -> Path:
    """Writes a bundle into the folder."""
    for name, parts in {"train": range(90), "test": range(100, 120), "bad": range(99, 2000, 100)}.items():
        images = [np.asarray(Image.open(io.BytesIO(picture(part)))) for part in parts]
        np.savez(folder / f"{name}.npz", images=np.array(images))
    train, test, bad = ({"path": str(folder / f"{name}.npz")} for name in ("train", "test", "bad"))
    protocol = {
        "version": 1,
        "input": {"size": SIDE, "channels": 1},
        "data": {"train": train, "test": test, "ood": {"bad": bad}, "holdout": 0.5},
        "detectors": ["first_pixel"],
    }
    oodbench.run(protocol, out=folder / "run", plugins=[PLUGIN], executor="inline", device="cpu", quiet=True)
    bundle = folder / "line.ood"
    oodbench.export(folder / "run", "first_pixel", bundle, frame_check=False, images=True, plugins=[PLUGIN], quiet=True)
    return bundle
