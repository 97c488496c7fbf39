"""A line that makes several products: plates with another finish each, and a run on a table of them."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import oodbench
from tests.support.line import PLUGIN, PLUGINS

# The noise and the tint of each. A faint spot on a smooth plate scores lower than a good rough one.
FINISHES = {"smooth": (2, 0), "rough": (22, 0), "rare": (8, 25), "trial": (8, -25), "foreign": (60, 70)}
GOOD_PARTS = {"smooth": 50, "rough": 50, "rare": 20, "trial": 2}


def product(name, seed, spot=0):
    """A plate of this product. `spot` is how much brighter a defect is."""
    noise, tint = FINISHES[name]
    random = np.random.default_rng([seed, list(FINISHES).index(name)])
    pixels = 110 + random.normal(0, noise, (32, 48, 1)) + [tint, 0, -tint]
    pixels[10:14, 20:24] += spot
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def save_products(folder, counts, first_seed=0, bad=4):
    """Saves PRODUCT/good and PRODUCT/bad, and beside the folder a table of them, which it returns."""
    rows = []
    for name, good in counts.items():
        for number in range(good + bad):
            label = "good" if number < good else "bad"
            file = Path(folder, name, label, f"{number}.png")
            file.parent.mkdir(parents=True, exist_ok=True)
            spot = 0 if label == "good" else 20 + 5 * FINISHES[name][0]
            product(name, first_seed + number, spot).save(file)
            rows.append({"file": file.as_posix(), "label": label, "Type": name.title(), "shift": "ab"[number % 2]})
            rows[-1] |= {"made": number, "split": "test" if number >= 0.9 * good else "train"}
    table = pd.DataFrame(rows)
    table.to_csv(f"{folder}.csv", index=False)
    return table


def run_products(detector="brightest", table=None, **data):
    """Runs a detector on the products, with a threshold for each."""
    Path("plates.py").write_text(PLUGIN)
    if not Path("products").exists():
        save_products("products", GOOD_PARTS)
    keys = {"path": "products.csv", "good": "good", "variant": "type", "by": "shift", "join_similar": False}
    protocol = {
        "version": 1,
        "input": {"size": [32, 48]},
        "data": {"table": keys | (table or {}), "folds": 2, "holdout": 0.5} | data,
        "backbones": {"net": {"use": "frozen"}},
        "detectors": [detector],
    }
    result = oodbench.run(protocol, plugins=PLUGINS, out="out", quiet=True, device="cpu")
    assert not result.failed
    return result
