"""Detectors that several tests of runs share."""

from dataclasses import dataclass

import torch

import oodbench

PLUGIN = '''
from dataclasses import dataclass
import oodbench

@dataclass
class LogitGap(oodbench.Detector):
    """Distance between the two largest logits."""
    temperature: float = 1.0
    needs = {"logits"}

    def score(self, batch):
        top = (batch.logits / self.temperature).topk(2).values
        return top[:, 1] - top[:, 0]

@oodbench.hookimpl
def oodbench_detectors():
    return {"logit_gap": LogitGap}
'''


@dataclass
class Faulty(oodbench.Detector):
    fault: str = oodbench.scoring("")
    needs = {"images"}

    def score(self, batch):
        good = batch.images[:, 0, 6:].mean((1, 2))
        if self.fault == "memory" and len(batch) > 5:
            raise torch.OutOfMemoryError("out of memory")
        return {"nan": good * torch.nan, "short": good[1:], "reversed": -good}.get(self.fault, good) + int(
            "oops" if self.fault == "raises" else 0
        )


@dataclass
class Stripe(oodbench.Detector):
    """Scores the brightness of one row of pixels."""

    row: int = oodbench.scoring(0)
    needs = {"images"}

    def score(self, batch):
        return batch.images[:, 0, self.row].mean(1)
