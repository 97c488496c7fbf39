"""How far a result may move with another batch or machine, and still count as the same."""

import numpy as np

PROBES = 4  # samples of each set that are computed again

# By precision, as a share of the results' spread. "tf32" is float32 on a GPU, which convolves with fewer digits.
SLACK = {"float32": 1e-3, "tf32": 2e-2, "bf16": 5e-2, "fp16": 5e-2}


def differs(now: np.ndarray, then: np.ndarray, spread: float | np.ndarray, precision: str) -> np.ndarray:
    """Returns for each value whether it has changed by more than rounding explains. `spread` is the values' scale."""
    slack = SLACK[precision]
    return ~np.isclose(now, then, rtol=slack / 10, atol=slack * spread, equal_nan=True)


def agrees(now: np.ndarray, then: np.ndarray, spread: float, precision: str) -> bool:
    """Returns whether two results have one shape, and no value that `differs`."""
    return now.shape == then.shape and not differs(now, then, spread, precision).any()


def probed_rows(count: int) -> np.ndarray:
    """Returns the positions of the few samples of a set that are computed again."""
    return np.linspace(0, count - 1, min(count, PROBES)).astype(np.int64)
