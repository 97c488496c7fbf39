"""What an annotation holds in any format, and how its shapes become a mask of its image."""

import io
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageDraw
from pycocotools import mask as coco_masks

from oodbench.data.images import tiff
from oodbench.data.images.image_files import MAX_PIXELS, upright_size
from oodbench.data.images.masks import same_proportions
from oodbench.errors import InputError, describe

STROKE = 10  # pixels: the width of a line and of a point, as in the masks that LabelMe exports
IN_SHARES = (1, 1)  # the size of an annotation whose coordinates run from 0 to 1
_AS_STORED = 1  # the EXIF orientation that turns nothing

Kind = Literal["polygon", "circle", "line", "points", "bitmap", "run_lengths", "tag"]


@dataclass(frozen=True)
class Shape:
    """One thing that is marked in an image.

    Attributes:
        label: Its class, normalised.
        kind: A tag names a class for the whole image, and has no place in it.
        points: N×2 values of x and y. A circle has its centre and a point on its rim, and a bitmap two corners.
        encoded: A bitmap's image file, or COCO's run lengths.
    """

    label: str
    kind: Kind = "tag"
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    encoded: Any = None


@dataclass(frozen=True)
class Annotation:
    """What a file says about one image."""

    file: Path
    image: str  # its name or path as the file gives it; empty if it gives none
    size: tuple[int, int] | None  # the width and height that the points refer to, if the file says
    shapes: list[Shape]


@dataclass(frozen=True)
class Drawing:
    """Shapes that are known to fit their image."""

    file: Path
    shapes: list[Shape]
    size: tuple[int, int]  # of the image, lying as it did when it was annotated
    scale: np.ndarray  # from the shapes' x and y to that size
    orientation: int  # turns that upright

    def mask(self) -> np.ndarray:
        """Returns H×W truth values for the upright image."""
        canvas = Image.new("1", self.size)
        for shape in self.shapes:
            try:
                _draw(canvas, shape, shape.points * self.scale)
            except (OSError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"{self.file}: its '{shape.label}' cannot be drawn ({describe(error)}).") from error
        return np.ascontiguousarray(tiff.upright(np.asarray(canvas), self.orientation))


def laid_over(image: Path, annotation: Annotation, shapes: list[Shape]) -> Drawing:
    """Fits some of an annotation's shapes to its image, which may since have been resized."""
    try:
        size, orientation = _as_annotated(image, annotation)
    except (OSError, ValueError) as error:
        raise InputError(f"{image} cannot be read ({describe(error)}).") from error
    drawn_at = np.array(annotation.size or size)
    for shape in shapes:
        if len(shape.points) and not _touches_image(shape.points / drawn_at):
            raise InputError(f"{annotation.file}: its '{shape.label}' lies outside the image {image}.")
    return Drawing(annotation.file, shapes, size, size / drawn_at, orientation)


def _as_annotated(image: Path, annotation: Annotation) -> tuple[tuple[int, int], int]:
    """Returns the image's size as the labelling tool showed it, and the orientation that the tool did not apply."""
    width, height = upright_size(image)
    if annotation.size in (None, IN_SHARES) or same_proportions(annotation.size, (width, height)):
        return (width, height), _AS_STORED
    if same_proportions(annotation.size, (height, width)):
        with Image.open(image) as opened:
            orientation = opened.getexif().get(ExifTags.Base.Orientation, _AS_STORED)
        if orientation in tiff.SIDEWAYS:
            return (height, width), orientation
    raise InputError(
        f"{annotation.file} was drawn on {annotation.size[0]}×{annotation.size[1]} pixels, and {image} has other "
        f"proportions: {width}×{height}. If the image was cropped or turned since, annotate it again."
    )


def _touches_image(shares: np.ndarray) -> bool:
    """A shape may run over the edge, but not by more than the image's own size."""
    low = shares.min(axis=0)
    high = shares.max(axis=0)
    return bool(np.all((low >= -1) & (low <= 1) & (high >= 0) & (high <= 2)))


def _draw(canvas: Image.Image, shape: Shape, points: np.ndarray) -> None:
    pen = ImageDraw.Draw(canvas)
    if shape.kind == "polygon":
        _fill(canvas, points)
    elif shape.kind == "circle":
        centre, rim = points
        pen.circle(tuple(centre), max(1, math.dist(centre, rim)), fill=1)
    elif shape.kind == "line":
        pen.line(points.ravel().tolist(), fill=1, width=STROKE, joint="curve")
    elif shape.kind == "points":
        for point in points:
            pen.circle(tuple(point), STROKE / 2, fill=1)
    elif shape.kind == "bitmap":
        left, top, right, bottom = points.ravel().astype(int).tolist()
        bitmap = np.asarray(Image.open(io.BytesIO(shape.encoded)).convert("L"))
        _paste(canvas, bitmap, (left, top), (right - left + 1, bottom - top + 1))
    elif shape.kind == "run_lengths":
        _paste(canvas, _from_run_lengths(shape.encoded), (0, 0), canvas.size)


def _fill(canvas: Image.Image, corners: np.ndarray) -> None:
    """Marks the pixels whose centres lie in a polygon; or its outline, if it is too thin to hold any."""
    flat = corners.ravel().tolist()
    if len(corners) > 2:
        (run_lengths,) = coco_masks.frPyObjects([flat], canvas.height, canvas.width)
        if coco_masks.area(run_lengths):
            _paste(canvas, coco_masks.decode(run_lengths), (0, 0), canvas.size)
            return
    ImageDraw.Draw(canvas).line(flat + flat[:2], fill=1)


def _from_run_lengths(encoded: dict[str, Any]) -> np.ndarray:
    height, width = encoded["size"]
    if not 0 < height * width <= MAX_PIXELS:
        raise ValueError(f"its size is {width}×{height}")
    counts = encoded["counts"]
    if isinstance(counts, list):
        if sum(counts) == height * width:
            return coco_masks.decode(coco_masks.frPyObjects(encoded, height, width))
    else:
        marks = coco_masks.decode(encoded)
        if coco_masks.encode(marks)["counts"].decode() == counts:  # too few runs would leave the rest undefined
            return marks
    raise ValueError(f"its run lengths do not add up to {width}×{height}")


def _paste(canvas: Image.Image, marks: np.ndarray, corner: tuple[int, int], size: tuple[int, int]) -> None:
    canvas.paste(1, corner, Image.fromarray(marks > 0).resize(size, Image.Resampling.NEAREST))
