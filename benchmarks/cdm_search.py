"""Compares settings of the small pixel CDMs on the holdout. No test image is scored.

The steps of each candidate are set so that those of one study cost about the same time on a CPU.
"""

import argparse
import functools
import multiprocessing
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import oodbench
from common import experiment_of, fitter_of
from oodbench.protocol.layers import merge


@dataclass(frozen=True)
class Study:
    row: str  # of cifar10_airplane
    start: dict[str, Any]
    candidates: list[dict[str, Any]]  # each a change from `start`
    outliers: slice  # those of the holdout that are scored


def steps(count: int) -> dict[str, Any]:
    return {"training": {"steps": count}}


PLAIN = Study(
    "cdm",
    {"span": [10, 350], "mode": "algorithm1", "training": {"validations": 1}},
    [
        {},
        {"span": [0, 1000]},
        {"span": [100, 500]},
        {"span": [100, 300]},
        {"training": {"lr": 0.004}},
        {"training": {"lr": 0.001}},
        {"training": {"ema": 0.998}},
        {"crop": 2},
        {"separation": 0.02, **steps(3400)},
        {"separation": 0.1, **steps(3400)},
        {"widths": [48, 96], **steps(3500)},
        {"resolution": 32, **steps(2400)},
    ],
    slice(2000),
)
TWO_LEVELS = {"widths": [32, 64], "patch": 2, **steps(1500)}
DIFFUSERS = {"lean": False, "attention": [], "groups": 8, "adagn": True, **steps(550)}
MARGIN = Study(
    "cdm_margin",
    {"span": [100, 300], "trials": 4, "validation_draws": 2, "training": {"steps": 1000, "validations": 1}},
    [
        {**TWO_LEVELS, **DIFFUSERS, "margin": 0.1, "sharpness": 100},
        {**TWO_LEVELS, "margin": 0.1, "sharpness": 100},
        {**TWO_LEVELS, "margin": 0.4, "sharpness": 25},
        {**TWO_LEVELS, "margin": 1, "sharpness": 8},
        {**TWO_LEVELS, "margin": 3, "sharpness": 8},
        {**TWO_LEVELS, "margin": 3, "sharpness": 3, "span": [50, 250]},
        {"margin": 0.3, "sharpness": 30},
        {"margin": 1, "sharpness": 8},
        {"margin": 1, "sharpness": 8, "span": [20, 150]},
        {"span": [20, 150], **steps(3000)},
        {"span": [20, 150], "resolution": 32, "patch": 2, **steps(2700)},
    ],
    slice(None, None, 3),
)
STUDIES = {"plain": PLAIN, "margin": MARGIN}


def holdout_auroc(study: Study, changes: dict[str, Any]) -> str:
    torch.set_num_threads(1)
    overrides = {f"detectors.{study.row}.params": merge(study.start, changes)}
    fit_cache = fitter_of(experiment_of("cifar10_airplane", "quick", overrides), study.row)
    fold, start = fit_cache.plan.folds[0], time.process_time()
    fitted = fit_cache.ready(fit_cache.plan.cells[0])
    seconds, held = time.process_time() - start, (fold.holdout, fold.holdout_outliers[study.outliers])
    scores = np.concatenate([fitted.score(samples).scores for samples in held])
    is_outlier = np.repeat([0, 1], [len(samples) for samples in held])
    return (
        f"{oodbench.compute_metrics(is_outlier, scores)['auroc']:.4f}  {seconds:.0f} s  {changes} {fitted.notes or ''}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=STUDIES, default="plain")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    chosen = STUDIES[options.study]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for line in pool.imap_unordered(functools.partial(holdout_auroc, chosen), chosen.candidates):
            print(line, flush=True)
