"""Made-up defects, so that detectors can be compared where there are only good images."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from oodbench.data.images.levels import to_uint8

KINDS = ("patch", "scratch", "stain")
_CENTRE = (0.25, 0.75)  # where a defect's centre may lie, in shares of the width and height
_REACH = (0.04, 0.12)  # from its centre to its ends, in shares of the short side
_LINE_WIDTHS_PER_SIDE = 80  # sets a scratch's width and a stain's blur
_MARK_CONTRAST = 90.0  # grey levels by which a scratch or stain differs from its ground
_PATCH_CONTRAST = 20.0  # grey levels by which a pasted patch is made brighter or darker
_STAIN_OPACITY = 160  # of 255


def kind_of(seed: int) -> str:
    """Returns the kind of defect that `blemish` makes from this seed."""
    return _draw_kind(_generator(seed))


def blemish(pixels: np.ndarray, seed: int, size: float = 1, contrast: float = 1) -> tuple[np.ndarray, str]:
    """Returns a copy of a C×H×W image with one defect, and its kind. Patches follow CutPaste (Li et al. 2021).

    A `size` or `contrast` below 1 makes it harder to see.
    """
    random = _generator(seed)
    height, width = pixels.shape[1:]
    kind = _draw_kind(random)
    centre = random.uniform(*_CENTRE, 2) * (width, height)
    reach = np.maximum(random.uniform(*_REACH, 2) * min(height, width) * size, 1)
    if kind == "patch":
        paint = _moved_and_turned(pixels) + random.choice([-_PATCH_CONTRAST, _PATCH_CONTRAST])
    else:
        is_dark = pixels[:, int(centre[1]), int(centre[0])].mean() < 128
        paint = pixels + (_MARK_CONTRAST if is_dark else -_MARK_CONTRAST)
    stencil = _stencil(kind, (width, height), [*(centre - reach), *(centre + reach)], size)
    share = contrast * np.asarray(stencil) / 255
    return to_uint8((1 - share) * pixels + share * paint), kind


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed % 2**63)  # the seed may be a hash, which may be negative


def _draw_kind(random: np.random.Generator) -> str:
    return KINDS[random.integers(len(KINDS))]


def _moved_and_turned(pixels: np.ndarray) -> np.ndarray:
    """Returns an image of the same shape, in which each place shows another place of this one."""
    height, width = pixels.shape[1:]
    moved = np.roll(pixels, min(height, width) // 3, axis=1)
    quarter_turns = 1 if height == width else 2
    return np.rot90(moved, quarter_turns, axes=(1, 2))


def _stencil(kind: str, image_size: tuple[int, int], corners: list[float], size: float) -> Image.Image:
    """Returns the defect's opacity at each pixel."""
    stencil = Image.new("L", image_size)
    draw = ImageDraw.Draw(stencil)
    line_width = size * min(image_size) / _LINE_WIDTHS_PER_SIDE
    if kind == "patch":
        draw.rectangle(corners, 255)
    elif kind == "scratch":
        draw.line(corners, 255, max(1, int(line_width)))
    else:
        draw.ellipse(corners, _STAIN_OPACITY)
        stencil = stencil.filter(ImageFilter.GaussianBlur(line_width))
    return stencil
