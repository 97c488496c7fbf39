"""`init` does not take parts that lie at one angle for one part."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.draft.support import drafted


def save_screws(folder, poses, copies):
    """Saves noisy pictures of one shape, so many for each angle and shift."""
    random = np.random.default_rng(len(folder))
    screw = Image.new("L", (96, 96), 200)
    screw.paste(40, (18, 44, 78, 52))
    screw.paste(40, (18, 36, 28, 60))
    Path("parts", folder).mkdir(parents=True)
    names = iter(random.permutation(1000))
    for angle, shift in poses:
        posed = np.asarray(screw.rotate(angle, Image.Resampling.BILINEAR, translate=shift, fillcolor=200))
        for _ in range(copies):
            pixels = posed + random.normal(0, 8, posed.shape)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"parts/{folder}/{next(names)}.png")


TURNED = [(angle, (0, 0)) for angle in range(0, 360, 24)]
SHIFTED = [(0, (across, down)) for across in (-14, 0, 14) for down in range(-28, 29, 14)]


@pytest.mark.parametrize(
    ("good", "bad", "joined"),
    [(TURNED, TURNED[:5], False), (TURNED[5:], TURNED[:5], True), (SHIFTED, SHIFTED[:5], True)],
    ids=["poses", "no pose has both labels", "parts that do not turn"],
)
def test_alike_images_are_one_part_unless_they_are_poses(cli, good, bad, joined):
    save_screws("good", good, copies=3)
    save_screws("bad", bad, copies=1)
    protocol, printed = drafted(cli, "parts")
    assert protocol.data.table.join_similar is joined
    assert ("lie at any angle" in printed) != joined
