"""`--overlays`: pictures of each image with its boxes, beside its heat map."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from oodbench.data.images.image_files import upright_size
from oodbench.errors import InputError
from oodbench.files.earlier import keeping_earlier
from oodbench.files.outputs import OutputType, check_output
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.defect_boxes import Box
from oodbench.line.judging.verdict import Verdict

LEAST_HEIGHT = 256  # pixels. Smaller overlays are enlarged
RED_FROM = 0.8  # of the colour scale. The peak that good images seldom pass lies here
MOST_OPACITY = 0.65  # of the colours, at the hottest
WIDTH_PER_LINE_PIXEL = 400  # the boxes' lines get a pixel thicker with every so many of the image's width
LONGEST_STEM = 100  # characters of the image's name, which leaves room for its feature's
LONGEST_NAME = 200  # bytes, which file systems count


def check_overlay_folder(folder: Path, bundle: Bundle, scored: Sequence[Path]) -> None:
    """Raises an error if the bundle has no heat maps, or the overlays would be among the images that are scored."""
    if not bundle.record.heat:
        raise InputError(f"--overlays: {bundle.record.name} gives no heat maps.")
    for path in scored:
        if folder.resolve().is_relative_to(path.resolve()):
            raise InputError(f"--overlays {folder} lies in {path}, whose images are scored. Choose another folder.")


def write_overlay(
    folder: Path, bundle: Bundle, verdict: Verdict, row_number: int, content: bytes | None = None
) -> None:
    """Draws a file's heat map, if it has one, into the subfolder of its verdict. An earlier overlay is kept.

    `content` are the bytes that were judged, where the file may have changed since.
    """
    if verdict.original_heat is None or not bundle.record.heat:
        return
    image = bundle.open(content or Path(verdict.file)).convert("RGB")
    usual, peak = bundle.record.heat
    overlay = _side_by_side(_with_boxes(image, verdict.boxes), _with_heat(image, verdict.original_heat, usual, peak))

    target = folder / verdict.verdict / _file_name(verdict, row_number)
    earlier_overlay = OutputType("an overlay", lambda file: _looks_like_an_overlay(file, overlay.size))
    check_output(target, earlier_overlay, option="--overlays")
    with keeping_earlier(target, quiet=True) as partial:
        overlay.save(partial, compress_level=1)


def _file_name(verdict: Verdict, row_number: int) -> str:
    title = f"{Path(verdict.file).stem[:LONGEST_STEM]} {verdict.feature}".strip()
    safe = re.sub(r"[^\w.-]+", "_", title)
    shortened = safe.encode()[:LONGEST_NAME].decode(errors="ignore")
    return f"{row_number:05}-{shortened}.png"


def _looks_like_an_overlay(file: Path, new_size: tuple[int, int]) -> bool:
    """Returns whether a picture has the size of the new overlay, or is two squares side by side."""
    try:
        width, height = upright_size(file)
    except (OSError, ValueError):
        return False
    return (width, height) == new_size or (height >= LEAST_HEIGHT and width == 2 * height)


def _with_boxes(image: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    marked = image.copy()
    pen = ImageDraw.Draw(marked)
    thickness = max(1, image.width // WIDTH_PER_LINE_PIXEL)
    for left, top, right, bottom in boxes:
        pen.rectangle((left, top, right - 1, bottom - 1), outline="red", width=thickness)
    return marked


def _with_heat(image: Image.Image, heat: np.ndarray, usual: float, peak: float) -> Image.Image:
    """Colours the image by its heat: not at all at a good image's `usual` level, and red from `peak` on."""
    from matplotlib import colormaps

    end_of_scale = peak + 0.5 * (peak - usual)
    level = np.interp(heat, [usual, peak, end_of_scale], [0, RED_FROM * 255, 255]).astype(np.uint8)
    colours = Image.fromarray(colormaps["turbo"](level, bytes=True)).convert("RGB")
    opacity = Image.fromarray((MOST_OPACITY * level).astype(np.uint8))
    return Image.composite(colours, image, opacity)


def _side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    pair = Image.new("RGB", (2 * left.width, left.height))
    pair.paste(left)
    pair.paste(right, (left.width, 0))
    scale = max(1, LEAST_HEIGHT / pair.height)
    return pair.resize((round(scale * pair.width), round(scale * pair.height)))
