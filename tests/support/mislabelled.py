"""Folders of parts in which some bad ones are called good, and detectors that find them at once."""

from pathlib import Path

import numpy as np
from PIL import Image

import oodbench

PLANTED = [f"train/good/{number}.png" for number in (3, 11, 12, 25)]  # the most obvious first
SIZES = {"train/good": 40, "test/good": 10, "test/spot": 10}


class Peak(oodbench.Detector):
    """The mean of an image's brightest line."""

    needs = {"images"}

    def score(self, batch):
        return batch.images.mean(3).amax((1, 2))


class Suspicious(Peak):
    """The same, and it judges its training samples."""

    def fit(self, data):
        data.suspect(data.train.map(self.score))


def write_parts(toy, planted=PLANTED):
    """Writes a fixed split in MVTec's layout, and makes it the toy protocol's data. Bad parts have a bright line."""
    random = np.random.default_rng(0)
    for place, count in SIZES.items():
        Path("parts", place).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            name = f"{place}/{number}.png"
            pixels = random.integers(0, 60, (16, 16), dtype=np.uint8)
            if name in planted:
                pixels[5] = 250 - 30 * planted.index(name)
            if place == "test/spot":
                pixels[7] = 200
            Image.fromarray(pixels).save(Path("parts", name))
    data = {"table": {"path": "parts", "good": "good", "split": "split"}, "holdout": 0.25, "folds": 2}
    toy |= {"input": {"size": 16, "channels": 1}, "data": data, "backbones": {}, "false_alarm": 0.1}


def write_review(*lines, name="label-review.csv"):
    """Writes lines of `sample,label,mark`, and returns the file's name."""
    Path(name).write_text("\n".join(["sample,label,mark", *lines]), "utf-8")
    return name
