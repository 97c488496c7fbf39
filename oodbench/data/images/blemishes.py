"""Made-up defects, so that detectors can be compared where there are only good images."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

KINDS = ("patch", "scratch", "stain")


def kind_of(seed: int) -> str:
    """Returns the kind of defect that `blemish` makes from this seed."""
    return KINDS[np.random.default_rng(seed % 2**63).integers(len(KINDS))]


def blemish(pixels: np.ndarray, seed: int, size: float = 1, contrast: float = 1) -> tuple[np.ndarray, str]:
    """Returns a copy of a C×H×W image with one defect, and its kind. Patches follow CutPaste (Li et al. 2021).

    A `size` or `contrast` below 1 makes it harder to see.
    """
    random, (height, width) = np.random.default_rng(seed % 2**63), pixels.shape[1:]
    side = min(height, width)
    kind = KINDS[random.integers(len(KINDS))]
    centre = random.uniform(0.25, 0.75, 2) * (width, height)
    reach = np.maximum(random.uniform(0.04, 0.12, 2) * side * size, 1)
    corners = [*(centre - reach), *(centre + reach)]
    draw = ImageDraw.Draw(shape := Image.new("L", (width, height)))
    shade = pixels + (90.0 if pixels[:, int(centre[1]), int(centre[0])].mean() < 128 else -90.0)
    if kind == "patch":
        draw.rectangle(corners, 255)
        turned = np.rot90(np.roll(pixels, side // 3, axis=1), 1 if height == width else 2, axes=(1, 2))
        shade = turned + random.choice([-20.0, 20.0])
    elif kind == "scratch":
        draw.line(corners, 255, max(1, int(size * side / 80)))
    else:
        draw.ellipse(corners, 160)
        shape = shape.filter(ImageFilter.GaussianBlur(size * side / 80))
    share = contrast * np.asarray(shape) / 255
    return np.rint((1 - share) * pixels + share * shade).clip(0, 255).astype(np.uint8), kind
