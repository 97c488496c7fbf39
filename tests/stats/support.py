"""Tables of made-up scores."""

from pathlib import Path

import numpy as np
import pandas as pd

from oodbench.stats.estimates import estimate
from oodbench.stats.metrics.registry import BUILT_IN

STORED = Path(__file__).parents[1] / "stored"
IS_OOD = np.repeat([False, True], [80, 60])


def frame(score, is_ood, detector="a", seed=0, fold=0):
    columns = {"detector": detector, "seed": seed, "fold": fold, "set": "test", "is_ood": is_ood, "score": score}
    return pd.DataFrame({**columns, "group": np.arange(len(score))})


def odd_set(score, detector="a", seed=0):
    """The samples of IS_OOD, whose OOD ones are the set `odd`."""
    return frame(score, IS_OOD, detector, seed).assign(set=np.where(IS_OOD, "odd", "test"))


def noisy(seed, shift=1.0):
    return np.random.default_rng(seed).normal(size=len(IS_OOD)) + shift * IS_OOD


def estimate_one(is_ood, score, metrics=BUILT_IN):
    return estimate(frame(score, is_ood), metrics)["a", "test"]
