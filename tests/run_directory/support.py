"""A detector without a fit, for tests that need many quick runs."""

from dataclasses import dataclass

import oodbench


@dataclass
class Brightness(oodbench.Detector):
    scale: float = 1

    needs = {"images"}

    def score(self, batch):
        return self.scale * batch.images.amax((1, 2, 3))


def row(name, scale=1):
    return {"use": Brightness(scale), "name": name}
