"""Compares resolution, exposure and patch features on the magnetic tiles, on each fold's own holdout.

No test fold is scored. A setting is free of any fold's test data only where that fold's holdout alone prefers it, so
the AUROC is printed for each fold.
"""

import argparse
import multiprocessing

import numpy as np
import torch

from common import plan
from oodbench.runner import fits

DETECTORS = [
    {"use": "patch_probe", "name": "layer2+3"},
    {"use": "patch_probe", "name": "layer3", "params": {"layers": ["layer3"]}},
]


def holdout_aurocs(setting: tuple[int, str]) -> str:
    torch.set_num_threads(1)
    overrides = {"input.size": setting[0], "input.exposure": setting[1], "detectors": DETECTORS}
    planner, rows = plan("magnetic_tile_cv", "quick", overrides | {"backbones.small": None})
    lines = []
    for name, row in rows.items():
        fitted = [fits.fit(planner, row, row.detector, row.seeds[0], fold) for fold in planner.folds]
        aurocs = [max(entry.get("validation", 0) for entry in fit.logs[0]) for fit in fitted]
        lines.append(f"{setting}, {name}: {np.round(aurocs, 3)}, mean {np.mean(aurocs):.3f}")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    settings = [(size, exposure) for size in (128, 224) for exposure in ("keep", "even")]
    with multiprocessing.get_context("spawn").Pool(parser.parse_args().jobs) as pool:
        for line in pool.imap_unordered(holdout_aurocs, settings):
            print(line, flush=True)
