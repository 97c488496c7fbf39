"""What overlays and the operator's page both show of a part: its boxes, and the good part that is most like it."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from oodbench.data.images.framing import Frame
from oodbench.line.bundle import held_out
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.defect_boxes import Box
from oodbench.line.judging.verdict import Verdict

WIDTH_PER_LINE_PIXEL = 200  # the boxes' lines get a pixel thicker with every so many of the picture's width
COMPARED_SIDE = 32  # pixels. So few show a part's pose and product, and hardly its defect


def with_boxes(image: Image.Image, boxes: Sequence[Box], size: tuple[int, int]) -> Image.Image:
    """Returns the image at this width and height, with its boxes in red. A white edge sets them off from red parts."""
    marked = image.resize(size, reducing_gap=2).convert("RGB")
    pen = ImageDraw.Draw(marked)
    thickness = max(2, marked.width // WIDTH_PER_LINE_PIXEL)
    scale = np.tile(np.divide(size, image.size), 2)
    for box in boxes:
        left, top, right, bottom = (scale * box).tolist()
        pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="white", width=thickness + 2)
        pen.rectangle((left, top, right, bottom), outline="red", width=thickness)
    return marked


def most_similar_good(bundle: Bundle, verdict: Verdict, size: tuple[int, int]) -> Image.Image | None:
    """Returns the bundle's good picture that differs least from a sample, or None if it holds no pictures.

    Args:
        bundle: What judged the sample.
        verdict: With the sample's pixels. If it has a variant, only the pictures of that one count.
        size: The width and height of its original, by which a stretched picture gets its proportions back.
    """
    if verdict.pixels is None or not bundle.record.kept_images:
        return None
    good, thumbnails = _good_pictures(bundle.folder)
    if not good:
        return None
    candidates = np.arange(len(thumbnails))
    if good.variants is not None and verdict.variant in bundle.variants:
        candidates = np.flatnonzero(good.variants == sorted(bundle.variants).index(verdict.variant))
    if not len(candidates):
        return None
    differences = np.abs(thumbnails[candidates] - _thumbnail(verdict.pixels)).mean(axis=1)
    picture = _as_picture(good.pixels[candidates[differences.argmin()]])
    if bundle.decoder.problem.boxed:
        return picture
    left, top, right, bottom = Frame.of(size, bundle.decoder.inputs).box
    return picture.resize((round(right - left), round(bottom - top)))


@functools.lru_cache(maxsize=1)
def _good_pictures(folder: Path) -> tuple[held_out.KeptImages | None, np.ndarray]:
    """Returns the good pictures of the bundle that is unpacked in a folder, and a thumbnail of each."""
    kept = held_out.kept_images(folder).get("good")
    return kept, np.array([_thumbnail(pixels) for pixels in kept.pixels] if kept else [])


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    small = _as_picture(pixels).resize((COMPARED_SIDE, COMPARED_SIDE), Image.Resampling.BOX)
    return np.asarray(small, np.int16).ravel()


def _as_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).convert("RGB")
