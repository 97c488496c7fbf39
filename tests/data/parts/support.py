"""Folders of photographs for the tests of parts and folds, and protocols that read them."""

from pathlib import Path

import numpy as np
from PIL import Image


def photograph(*names):
    """Writes an image of its own under each name, below `parts`."""
    random = np.random.default_rng(len(list(Path("parts").rglob("*"))))
    for name in names:
        Path("parts", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(60, 160, (32, 32), dtype=np.uint8)).save(Path("parts", name))


def numbered(pattern, count, views=("",)):
    return [pattern.format(n=number, view=view) for number in range(count) for view in views]


def written(**table):
    return {"version": 1, "data": {"table": {"path": "parts", "good": "good", **table}, "folds": 2}}


def roles():
    sources = {"train": {"path": "parts/train"}, "test": {"path": "parts/test"}, "ood": {"bad": {"path": "parts/bad"}}}
    return {"version": 1, "data": {**sources, "holdout": 0.3}}


def fixed_roles_of(train_files, test_files, **train):
    for seed, file in enumerate([*train_files, *test_files, "ood/0.png"]):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)).resize((32, 32), 3).save(file)
    data = {"train": {"path": "train", **train}, "test": {"path": "test"}, "ood": {"odd": {"path": "ood"}}}
    return {"version": 1, "data": data | {"holdout": 0.3}}
