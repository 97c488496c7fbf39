"""A camera's photographs, a detector that sees bright spots, and images in many forms."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import strategies as st
from PIL import Image

from oodbench.data.images import preprocess
from oodbench.protocol.schema import Input

BRIGHT = """
from dataclasses import dataclass
import oodbench

@dataclass
class Bright(oodbench.Detector):
    needs = {"images"}

    def fit(self, data):
        self.seen = [len(data.train), *self.context.shape]

    def score(self, batch):
        assert list(batch.images.shape[1:]) == self.seen[1:]
        return oodbench.Scores(batch.images.amax((1, 2, 3)), batch.images.mean(1))

@oodbench.hookimpl
def oodbench_detectors():
    return {"bright": Bright}
"""
SPOT = np.s_[70:76, 120:126]


@pytest.fixture
def camera(toy):
    """Dark 160×100 photographs with a bright fixture at the left edge. The bad ones have a spot."""
    Path("bright.py").write_text(BRIGHT)
    random, lines = np.random.default_rng(0), ["file,label,mask"]
    for number in range(60):
        pixels, mask = random.integers(0, 100, (100, 160), dtype=np.uint8), np.zeros((100, 160), np.uint8)
        pixels[:, :20] = random.integers(240, 256)
        if is_bad := number >= 50:
            pixels[SPOT] = mask[SPOT] = 230
        Image.fromarray(pixels).save(f"{number}.png")
        Image.fromarray(mask[::2, ::2]).save(f"{number}-mask.png")
        lines.append(f"{number}.png,{'bad' if is_bad else 'good'},{number}-mask.png")
    Path("labels.csv").write_text("\n".join(lines))
    fixture = np.zeros((50, 80), np.uint8)
    fixture[:, :10] = 255
    Image.fromarray(fixture).save("ignore.png")
    toy["data"] = {"table": {"path": "labels.csv", "good": "good", "mask": "mask"}, "folds": 2}
    toy |= {"input": {"size": [100, 160], "resize": "stretch", "interpolation": "nearest"}, "backbones": {}}
    return toy


SEEDS = st.integers(0, 1000)


def picture(seed, bands=3):
    return np.random.default_rng(seed).integers(0, 256, (20, 24, bands), dtype=np.uint8)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def seen(file, **settings):
    return preprocess.prepare(file, Input(size=(20, 24), **settings)).transpose(1, 2, 0)
