"""How often the paired interval of a ranking metric other than AUROC holds the true difference.

Two detectors give normal scores that share most of their noise. They are equally good, or one is better.
It fails if an interval covers in under 93% of trials.
"""

import argparse
import itertools
import sys

import numpy as np
import pandas as pd
from scipy import stats

from oodbench.registry import installed
from oodbench.stats.estimates import estimate
from oodbench.stats.metrics.registry import load_metrics

SIZES = ((100, 20), (300, 300))  # ID and OOD samples
SHIFTS = ((2.0, 2.0), (2.0, 1.5))  # of the two detectors' OOD scores
THRESHOLD = 1.645
TRUTHS = {
    "fpr95": lambda shift: stats.norm.sf(shift - stats.norm.ppf(0.95)),
    "detection_error": lambda shift: stats.norm.sf(shift / 2),
    "miss_rate": lambda shift: stats.norm.cdf(THRESHOLD - shift),
}
LEAST_COVERAGE = 0.93


def trial(metric: str, sizes: tuple[int, int], shifts: tuple[float, float], seed: int) -> tuple[bool, bool]:
    """Returns whether the interval holds the true difference, and whether the test tells the two apart."""
    is_ood = np.repeat([False, True], sizes)
    shared, *own = np.random.default_rng(seed).normal(size=(3, len(is_ood)))
    samples = pd.DataFrame({"seed": 0, "fold": 0, "set": "test", "is_ood": is_ood, "group": range(len(is_ood))})
    tables = []
    for name, shift, noise in zip("ab", shifts, own, strict=True):
        tables.append(samples.assign(detector=name, score=shift * is_ood + 0.8 * shared + 0.6 * noise))
    thresholds = {(name, 0, 0): {"": THRESHOLD} for name in "ab"}
    one, other = estimate(pd.concat(tables), load_metrics([], installed(), metric), thresholds).values()
    found = one.minus(other, metric)
    truth = TRUTHS[metric](shifts[0]) - TRUTHS[metric](shifts[1])
    return found.low <= truth <= found.high, found.p < 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    least = 1.0
    for metric, sizes, shifts in itertools.product(TRUTHS, SIZES, SHIFTS):
        covered, told = np.mean([trial(metric, sizes, shifts, seed) for seed in range(trials)], axis=0)
        print(f"{metric}, {sizes} samples, shifts {shifts}: covered {covered:.1%}, told apart {told:.1%}", flush=True)
        least = min(least, covered)
    sys.exit(int(least < LEAST_COVERAGE))


if __name__ == "__main__":
    main()
