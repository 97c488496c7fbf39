"""Writes folders of parts, and drafts protocols for them."""

from pathlib import Path

import numpy as np
from PIL import Image

from oodbench.protocol.loading import load


def folders(**counts):
    """Writes so many images into each subfolder of `parts`. The names of each two start alike."""
    random = np.random.default_rng(0)
    for name, count in counts.items():
        Path("parts", name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.fromarray(random.integers(20, 120, (32, 32), dtype=np.uint8)).save(
                f"parts/{name}/p{number // 2}_{number}.png"
            )


def photographs(height, width, defect=None):
    """Twelve good and four bad images in MVTec's layout, with masks of a square defect if its side is given."""
    random = np.random.default_rng(0)
    for place, count in (("train/good", 8), ("test/good", 4), ("test/dent", 4)):
        Path("parts", place).mkdir(parents=True)
        for number in range(count):
            small = Image.fromarray(random.integers(0, 255, (16, 16), dtype=np.uint8))
            small.resize((width, height), Image.Resampling.NEAREST).save(f"parts/{place}/{number}.png")
    Path("parts/ground_truth/dent").mkdir(parents=True)
    for number in range(4 if defect else 0):
        mask = Image.new("1", (width, height))
        mask.paste(1, (50, 50, 50 + defect * (number + 1), 50 + defect * (number + 1)))
        mask.save(f"parts/ground_truth/dent/{number}_mask.png")


def drafted(cli, *arguments):
    code, printed, error = cli("init", *arguments, "--out", "sub/p.yaml")
    assert code == 0, error
    return load("sub/p.yaml", {}).protocol, printed
