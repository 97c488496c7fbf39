"""The one check that a detector is still the same: it must give its stored scores again.

A key (see `cache/keys.py`) lists what a result depends on, and can miss something, such as a file that a plugin reads.
So whatever is reused, exported or loaded is also run on a few samples.
"""

from collections.abc import Mapping

import numpy as np

from oodbench.data.samples import Samples
from oodbench.engine.fitted import Fitted
from oodbench.engine.tolerance import differs, probed_rows


def changed_scores(
    fitted: Fitted,
    samples: Samples,
    stored: np.ndarray,
    spread: float | np.ndarray | None = None,
    precision: str | None = None,
) -> np.ndarray:
    """Scores the samples, and returns for each whether it has lost its stored score. If scoring fails, all have.

    Args:
        spread: The scale of the scores, or one for each. By default, the median deviation of `stored`.
        precision: A key of `tolerance.SLACK`. By default, the precision in which `fitted` computes.
    """
    scored = fitted.score(samples, "checking")
    if scored.error:
        return np.ones(len(samples), bool)
    spread = _median_deviation(stored) if spread is None else spread
    return differs(scored.scores, stored, spread, precision or fitted.batch_builder.accelerator.precision)


def reproduces(fitted: Fitted, sets: Mapping[str, Samples], stored: Mapping[str, np.ndarray]) -> bool:
    """Returns whether a few samples of each set get their stored scores again. `stored` has all of a set's scores."""
    if {name: len(samples) for name, samples in sets.items()} != {name: len(scores) for name, scores in stored.items()}:
        return False
    probed = {name: probed_rows(len(samples)) for name, samples in sets.items()}
    spread = _median_deviation(np.concatenate([stored[name][rows] for name, rows in probed.items()]))
    for name, rows in probed.items():
        if changed_scores(fitted, sets[name][rows], stored[name][rows], spread).any():
            return False
    return True


def _median_deviation(scores: np.ndarray) -> float:
    return float(np.median(np.abs(scores - np.median(scores))))
