"""Compares settings of the small pixel CDM on the holdout. No test image is scored.

The steps of each candidate are set so that all cost about the same time on a CPU.
"""

import argparse
import multiprocessing
from typing import Any

import numpy as np
import torch

import oodbench
from common import plan
from oodbench.engine.scoring import score_all
from oodbench.protocol.layers import merge
from oodbench.runner import fits

START: dict[str, Any] = {
    "resolution": 16,
    "widths": [32, 64],
    "span": [10, 350],
    "separation": 0,
    "crop": 0,
    "mode": "algorithm1",
    "training": {"steps": 6000, "lr": 0.002, "ema": None, "validations": 1},
}
CANDIDATES: list[dict[str, Any]] = [
    {},
    {"span": [0, 1000]},
    {"span": [100, 500]},
    {"span": [100, 300]},
    {"training": {"lr": 0.004}},
    {"training": {"lr": 0.001}},
    {"training": {"ema": 0.998}},
    {"crop": 2},
    {"separation": 0.02, "training": {"steps": 3400}},
    {"separation": 0.1, "training": {"steps": 3400}},
    {"widths": [48, 96], "training": {"steps": 3500}},
    {"resolution": 32, "training": {"steps": 2400}},
]


def holdout_auroc(changes: dict[str, Any]) -> str:
    torch.set_num_threads(1)
    planner, rows = plan("cifar10_airplane", "quick", {"detectors.cdm.params": merge(START, changes)})
    row, fold = rows["cdm"], planner.folds[0]
    fitted = fits.fit(planner, row, row.detector, row.seeds[0], fold)
    held = fold.holdout, fold.holdout_outliers[:2000]
    scores = [score_all([fitted.detector], fitted.supply, samples, "holdout")[0].scores for samples in held]
    is_outlier = np.repeat([0, 1], [len(samples) for samples in held])
    return f"{oodbench.compute_metrics(is_outlier, np.concatenate(scores))['auroc']:.4f}  {changes or START}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    with multiprocessing.get_context("spawn").Pool(parser.parse_args().jobs) as pool:
        for line in pool.imap_unordered(holdout_auroc, CANDIDATES):
            print(line, flush=True)
