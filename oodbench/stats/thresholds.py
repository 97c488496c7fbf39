"""Thresholds from held-out good samples."""

import math

import numpy as np

from oodbench.errors import InputError


def least_samples(false_alarm: float) -> int:
    return math.ceil(round(1 / false_alarm, 9)) - 1


def conformal_threshold(good: np.ndarray, false_alarm: float) -> float:
    """A new good sample scores above this with a probability of at most `false_alarm`."""
    if len(good) < least_samples(false_alarm):
        raise InputError(
            f"{len(good)} held-out good samples cannot set a {false_alarm * 100:g}% threshold: "
            f"{least_samples(false_alarm)} is the least that can support it."
        )
    rank = math.ceil(round((len(good) + 1) * (1 - false_alarm), 9))
    return float(np.sort(good)[rank - 1])
