"""What each training step gets: its learning rate and its samples. Both follow from the step's number."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.fitting import Training


def learning_rate(training: Training, step: int, steps: int) -> float:
    """Returns the rate of one step out of so many: a linear warm-up, and then the schedule."""
    warmup = int(training.warmup * steps)
    if step < warmup:
        return training.lr * (step + 1) / warmup
    if training.schedule == "constant":
        return training.lr
    cosine = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return training.lr * (training.final_lr + (1 - training.final_lr) * cosine)


def batch_indices(count: int, size: int, step: int, seed: int, pool: int) -> Tensor:
    """Returns the `size` samples of one step, from an endless run of shuffled epochs over a pool of `count`."""
    epochs, positions = np.divmod(np.arange(step * size, (step + 1) * size), count)
    pieces = [_shuffled(count, seed, pool, int(epoch))[positions[epochs == epoch]] for epoch in np.unique(epochs)]
    return torch.from_numpy(np.concatenate(pieces))


@functools.lru_cache(maxsize=8)
def _shuffled(count: int, seed: int, pool: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, pool, epoch]).permutation(count)
