"""A detector and a locator whose answers on the `prints` fixture are known."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import oodbench

CORNERS = ["x1", "y1", "x2", "y2"]
SEEN = []  # for each fit of `Cheat`, the images that it was given


@dataclass
class Width(oodbench.Detector):
    """Scores a row by the width of its box."""

    needs = {"meta", "scenes"}

    def score(self, batch):
        assert batch.scenes.shape[1:] == (1, 48, 48)
        return batch.meta.box[:, 2] - batch.meta.box[:, 0]


@dataclass
class Cheat(oodbench.Locator):
    """Looks the boxes up, and never finds the dots."""

    def fit(self, data, folder):
        SEEN.append({np.asarray(scene.open()).tobytes() for scene in (*data.train, *data.holdout)})

    @contextmanager
    def open(self, folder, device):
        table, known = pd.read_csv("prints/metadata.csv"), {}
        table["index"] = pd.factorize(table["feature"], sort=True)[0]
        table["confidence"] = np.where(table["feature"] == "dots", 0.4, 0.9)
        for file, rows in table.groupby("file_name"):
            found = rows[["index", *CORNERS, "confidence"]].to_numpy() / [1, 384, 216, 384, 216, 1]
            known[np.asarray(Image.open(f"prints/{file}")).tobytes()] = found
        yield lambda image: known[np.asarray(image).tobytes()]


PLUGIN = """
import oodbench

@oodbench.hookimpl
def oodbench_locators():
    return {"cheat": "tests.support.prints:Cheat"}

@oodbench.hookimpl
def oodbench_detectors():
    return {"width": "tests.support.prints:Width"}
"""


def write_plugin():
    """Writes cheat.py, which offers the locator `cheat` and the detector `width`."""
    Path("cheat.py").write_text(PLUGIN)
