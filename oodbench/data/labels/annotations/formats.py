"""Recognises and reads the files of LabelMe, COCO, Pascal VOC and YOLO. To read another, add one to `FORMATS`."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from oodbench.data.labels import boxes, words
from oodbench.data.labels.annotations.shapes import IN_SHARES, Annotation, Kind, Shape
from oodbench.data.sources.tables import normalise, read_text
from oodbench.errors import InputError, describe

_LABELME_KINDS: dict[str, Kind] = {
    "polygon": "polygon",
    "rectangle": "polygon",
    "oriented_rectangle": "polygon",
    "rotation": "polygon",
    "circle": "circle",
    "line": "line",
    "linestrip": "line",
    "point": "points",
    "points": "points",
    "mask": "bitmap",
}
_MALFORMED = (AttributeError, IndexError, ParseError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Format:
    """One labelling tool's kind of file.

    Attributes:
        title: What messages call it.
        suffix: That of its files.
        signs: A file is in this format if each of these patterns is found in it.
        parse: Returns the annotations in a file's text.
        omits_good: Whether its tools save nothing for an image in which nothing is marked.
        file_for_each: Whether each image has a file of its own, which is named after it.
        numbers_classes: Whether its classes are numbers, which a file in or above its folder names.
    """

    title: str
    suffix: str
    signs: tuple[bytes, ...]
    parse: Callable[[Path, str], list[Annotation]]
    omits_good: bool = False
    file_for_each: bool = True
    numbers_classes: bool = False

    def read(self, files: Sequence[Path], encoding: str | None) -> list[Annotation]:
        """Returns the annotations in some files of one folder."""
        annotations = []
        for file in files:
            try:
                annotations += self.parse(file, read_text(file, encoding))
            except KeyError as error:
                raise InputError(f"{file} cannot be read as {self.title}: it lacks {error}.") from error
            except _MALFORMED as error:
                raise InputError(f"{file} cannot be read as {self.title} ({describe(error)}).") from error
        names = boxes.find_class_names(files[0].parent) if self.numbers_classes else None
        return [_with_names(annotation, names) for annotation in annotations] if names else annotations


def format_of(file: Path) -> str | None:
    """Returns the key in `FORMATS` of the format that a file shows the signs of."""
    content = file.read_bytes().replace(b"\0", b"")  # the signs are ASCII, which UTF-16 pads with zeros
    for name, known in FORMATS.items():
        if file.suffix.lower() == known.suffix and all(re.search(sign, content) for sign in known.signs):
            return name
    return None


def _parse_labelme(file: Path, text: str) -> list[Annotation]:
    content = json.loads(text)
    if "shapes" not in content:
        return []
    shapes = [_labelme_shape(shape) for shape in content["shapes"]]
    flags = {normalise(name): is_set for name, is_set in (content.get("flags") or {}).items()}
    shapes += [Shape(name) for name, is_set in flags.items() if is_set]
    if not shapes and not words.GOOD.isdisjoint(flags):  # it could have been flagged as good, and was not
        shapes = [Shape("unlabelled")]
    size = _size(content.get("imageWidth"), content.get("imageHeight"))
    return [Annotation(file, content.get("imagePath") or "", size, shapes)]


def _labelme_shape(shape: dict[str, Any]) -> Shape:
    shape_type = shape.get("shape_type") or "polygon"
    if shape_type not in _LABELME_KINDS:
        raise ValueError(f"the shape_type '{shape_type}' is unknown")
    points = _points(shape["points"])
    if shape_type == "rectangle" and len(points) == 2:
        points = _rectangle(*points.ravel())
    bitmap = base64.b64decode(shape["mask"]) if shape_type == "mask" else None
    return Shape(_class_name(shape["label"]), _LABELME_KINDS[shape_type], points, bitmap)


def _parse_coco(file: Path, text: str) -> list[Annotation]:
    content = json.loads(text)
    names = {str(category["id"]): _class_name(category["name"]) for category in content.get("categories", ())}
    shapes: dict[str, list[Shape]] = defaultdict(list)
    for entry in content["annotations"]:
        category = str(entry["category_id"])
        shapes[str(entry["image_id"])] += _coco_shapes(entry, names.get(category, category))
    annotations = []
    for image in content["images"]:
        size = _size(image.get("width"), image.get("height"))
        annotations.append(Annotation(file, image["file_name"], size, shapes[str(image["id"])]))
    unlisted = shapes.keys() - {str(image["id"]) for image in content["images"]}
    if unlisted:
        raise ValueError(f"an annotation has the image_id {min(unlisted)}, which is not among its images")
    return annotations


def _coco_shapes(entry: dict[str, Any], label: str) -> list[Shape]:
    segmentation = entry.get("segmentation") or []
    if isinstance(segmentation, dict):
        return [Shape(label, "run_lengths", encoded=segmentation)]
    if any(segmentation):
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        return [Shape(label, "polygon", _points(polygon)) for polygon in polygons if polygon]
    if entry.get("bbox"):
        left, top, width, height = map(float, entry["bbox"])
        return [Shape(label, "polygon", _rectangle(left, top, left + width, top + height))]
    return [Shape(label)]


def _parse_voc(file: Path, text: str) -> list[Annotation]:
    root = ElementTree.fromstring(text.lstrip())  # refuses entities, which could expand or read other files
    if root.tag != "annotation":
        return []
    size = _size(root.findtext("size/width"), root.findtext("size/height"))
    shapes = [_voc_shape(element) for element in root.iter("object")]
    return [Annotation(file, root.findtext("filename", "").strip(), size, shapes)]


def _voc_shape(element: Element) -> Shape:
    label = _class_name(element.findtext("name"))
    corners = [node.text or "" for node in element.iterfind("polygon//*") if re.fullmatch(r"[xy]\d*", node.tag)]
    if corners:
        return Shape(label, "polygon", _points([_number(text) for text in corners]))
    box = element.find("bndbox")
    if box is None:
        return Shape(label)
    left, top, right, bottom = (_number(box.findtext(tag, "")) for tag in ("xmin", "ymin", "xmax", "ymax"))
    return Shape(label, "polygon", _rectangle(left - 1, top - 1, right, bottom))  # VOC counts pixels from 1


def _parse_yolo(file: Path, text: str) -> list[Annotation]:
    shapes = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if line.strip():
                shapes.append(_yolo_shape([_number(word) for word in line.split()]))
        except ValueError as error:
            problem = "expected a class number, and a box or a polygon in numbers from 0 to 1"
            raise InputError(f"{file}, line {number}: {problem}.") from error
    return [Annotation(file, "", IN_SHARES, shapes)]


def _yolo_shape(numbers: Sequence[float]) -> Shape:
    class_number, *values = numbers
    is_within = all(-boxes.MOST_OVERHANG <= value <= 1 + boxes.MOST_OVERHANG for value in values)
    if class_number < 0 or not class_number.is_integer() or len(values) < 4 or not is_within:
        raise ValueError(numbers)
    if len(values) % 2:  # the last is a model's confidence
        values.pop()
    if len(values) == 4:
        x, y, width, height = values
        points = _rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        points = _points(values)
    return Shape(str(int(class_number)), "polygon", points)


def _with_names(annotation: Annotation, names: Sequence[str]) -> Annotation:
    shapes = []
    for shape in annotation.shapes:
        if int(shape.label) >= len(names):
            raise InputError(f"{annotation.file} has the class {shape.label}, and only {len(names)} are named.")
        shapes.append(replace(shape, label=names[int(shape.label)]))
    return replace(annotation, shapes=shapes)


def _class_name(name: object) -> str:
    return normalise("" if name is None else str(name)) or words.UNNAMED_DEFECT


def _number(text: str) -> float:
    return float(text.replace(",", "."))  # some tools write the decimal comma of their locale


def _size(width: Any, height: Any) -> tuple[int, int] | None:
    """Returns None for the zeros or blanks that tools write when they do not know."""
    size = int(float(width or 0)), int(float(height or 0))
    return size if min(size) > 0 else None


def _points(values: Sequence[Any]) -> np.ndarray:
    points = np.array(values, float).reshape(-1, 2)
    if not len(points) or not np.isfinite(points).all():
        raise ValueError("a shape has no points, or one that is not a number")
    return points


def _rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return _points([(left, top), (right, top), (right, bottom), (left, bottom)])


# A line that starts with a class number and four numbers of about 0 to 1. The file may start with a byte-order mark.
_SHARE = rb"-?([01]([.,]\d*)?|\.\d+|\d(\.\d+)?[eE](-\d+|\+0+))(?!\S)"
_YOLO_LINE = rb"(^[\x80-\xff]*|[\r\n])[ \t]*\d+(\.0+)?([ \t]+%b){4}" % _SHARE

FORMATS = {
    "labelme": Format("LabelMe", ".json", (rb'"shapes"\s*:\s*\[',), _parse_labelme, omits_good=True),
    "coco": Format(
        "COCO",
        ".json",
        (rb'"images"\s*:\s*\[', rb'"annotations"\s*:\s*\[', rb'"file_name"'),
        _parse_coco,
        file_for_each=False,
    ),
    "voc": Format("Pascal VOC", ".xml", (rb"<annotation[\s>]",), _parse_voc),
    "yolo": Format("YOLO", ".txt", (_YOLO_LINE,), _parse_yolo, omits_good=True, numbers_classes=True),
}
