"""Boxes from a table's columns and from YOLO label files, as left, top, right and bottom in shares of the image."""

import dataclasses
import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.data.images.image_files import upright_size
from oodbench.data.sources.tables import Table, normalise, read_text
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol import yamlfile
from oodbench.protocol.schema import LabelTable

WHOLE = (0.0, 0.0, 1.0, 1.0)
MOST_OVERHANG = 0.05  # of the image. Labelling tools let a box run a little over the edge
_CLASS_FILES = ("classes.txt", "data.yaml", "dataset.yaml", "obj.names")

Scenes = dict[Path, np.ndarray]  # for each image, a line for each of its boxes: the index of the feature, and the box


def read(
    table: Table, spec: LabelTable, files: Sequence[Path], features: np.ndarray | None, label_folder: Path | None
) -> tuple[np.ndarray | None, Scenes]:
    """Returns each row's box and all the boxes of each image: from a folder of YOLO files, or else from `spec.box`."""
    if features is None:
        features = np.full(len(files), "")
    if label_folder:
        return _from_label_files(table, label_folder, files, features.tolist())
    if not spec.box:
        return None, {}
    boxes = from_columns(table, spec, files)
    _, feature_indices = np.unique(features, return_inverse=True)
    scenes = defaultdict(list)
    for file, feature, box in zip(files, feature_indices, boxes, strict=True):
        scenes[file].append([feature, *box])
    return boxes, {file: np.array(scene) for file, scene in scenes.items()}


def is_valid(boxes: np.ndarray) -> np.ndarray:
    """Returns for each of N×4 boxes whether it has an area within the image, and hardly leaves it."""
    clipped = boxes.clip(0, 1)
    has_area = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
    is_inside = (np.abs(boxes - clipped) <= MOST_OVERHANG).all(axis=1)
    return has_area & is_inside


def from_columns(table: Table, spec: LabelTable, files: Sequence[Path], unreadable: Sequence[float] = ()) -> np.ndarray:
    """Returns N×4 boxes. An image that cannot be read is an error, unless `unreadable` is the box to give it."""
    assert spec.box
    boxes = _numbers(table, spec.box)
    if spec.box_format == "yolo":
        boxes = _corners(boxes)
    else:
        if boxes.max() <= 1:
            raise InputError(f"{table.path}: the boxes lie within 0 and 1, so they are not pixels. Set `box_format`.")
        if spec.box_format == "xywh":
            boxes[:, 2:] += boxes[:, :2]
        boxes = _as_shares(table, boxes, files, unreadable)
    invalid = np.flatnonzero(~is_valid(boxes))
    if len(invalid):
        raise table.error(int(invalid[0]), f"as {spec.box_format}, its box is empty or leaves the image")
    return boxes.clip(0, 1)


def _numbers(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Returns N×4 numbers from four columns, or from one that holds four in each cell."""
    if len(columns) == 1:
        (column,) = columns
        rows = [_split(cell) for cell in table.text(column)]
        for row, cells in enumerate(rows):
            if len(cells) != 4:
                raise table.error(row, f"'{column}' should hold four numbers")
        columns = [f"{normalise(column)}[{index}]" for index in range(4)]
        table = dataclasses.replace(table, header=columns, rows=rows)
    return np.column_stack([table.floats(column) for column in columns])


def _split(cell: str) -> list[str]:
    """Splits a cell at its commas, unless spaces or semicolons already make four numbers."""
    cell = cell.strip("[]() ")
    spaced = [number.strip(",") for number in re.split(r"[\s;]+", cell)]
    if len(spaced) == 4:
        return spaced
    return [number.strip() for number in cell.split(",")]


def _corners(centred: np.ndarray) -> np.ndarray:
    """Converts N×4 boxes from a centre and a size."""
    centres = centred[:, :2]
    sizes = centred[:, 2:]
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _as_shares(table: Table, pixels: np.ndarray, files: Sequence[Path], unreadable: Sequence[float]) -> np.ndarray:
    """Converts N×4 boxes from the pixels of their upright images."""
    shares = np.empty_like(pixels)
    for row, file in enumerate(files):
        try:
            shares[row] = pixels[row] / np.tile(upright_size(file), 2)
        except (OSError, ValueError) as error:
            if not unreadable:
                raise table.error(row, f"{file} cannot be read ({describe(error)})") from error
            shares[row] = unreadable
    return shares


def _from_label_files(
    table: Table, folder: Path, files: Sequence[Path], features: Sequence[str]
) -> tuple[np.ndarray, Scenes]:
    """Returns each row's box, which is the one whose class is named as its feature; and all the boxes of each image."""
    names = sorted(set(features))
    scenes = _read_scenes(folder, files, names)
    if len({file.stem for file in scenes}) < len(scenes):
        raise InputError(f"two images of {table.path} have the same name, so the files in {folder} are ambiguous.")
    boxes = []
    for row, (file, feature) in enumerate(zip(files, features, strict=True)):
        scene = scenes[file]
        own = scene[scene[:, 0] == names.index(feature)]
        if len(own) != 1:
            raise table.error(row, f"{folder / file.stem}.txt should have one box of '{feature}', not {len(own)}")
        boxes.append(own[0, 1:])
    return np.array(boxes), scenes


def _read_scenes(folder: Path, files: Sequence[Path], features: Sequence[str]) -> Scenes:
    """Reads the label file of each image. Boxes whose class is not among `features` are left out."""
    classes = class_names(folder)
    for feature in features:
        if feature not in classes:
            raise InputError(f"the boxes in {folder} have no class '{feature}'. {suggest(feature, classes)}")
    feature_of_class = np.array([features.index(name) if name in features else -1 for name in classes])
    scenes = {}
    for file in dict.fromkeys(files):
        scene = read_label_file(folder / f"{file.stem}.txt", len(classes))
        scene[:, 0] = feature_of_class[scene[:, 0].astype(int)]
        scenes[file] = scene[scene[:, 0] >= 0]
    return scenes


def class_names(folder: Path) -> list[str]:
    """Returns the names of the classes in a folder of YOLO label files, which must have some."""
    names = find_class_names(folder)
    if names is None:
        raise InputError(f"there is no classes.txt or data.yaml in or above {folder} to name the classes of its boxes.")
    return names


def find_class_names(folder: Path) -> list[str] | None:
    """Reads classes.txt, or `names` in data.yaml, from a folder of YOLO label files or up to two above it."""
    for place, name in itertools.product((folder, folder.parent, folder.parent.parent), _CLASS_FILES):
        file = place / name
        if not file.is_file():
            continue
        if file.suffix != ".yaml":
            return [normalise(line) for line in read_text(file).splitlines() if line.strip()]
        names = yamlfile.read(file).get("names") or []
        if isinstance(names, dict):
            names = [names[number] for number in sorted(names, key=int)]
        return [normalise(str(name)) for name in names]
    return None


def read_label_file(file: Path, classes: int) -> np.ndarray:
    """Reads YOLO's lines `class centre_x centre_y width height` as N×5: the class and the box. No file has no boxes."""
    lines = read_text(file).splitlines() if file.is_file() else []
    found = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            class_number, x, y, width, height = map(float, line.split())
        except ValueError as error:
            raise InputError(f"{file}, line {number}: expected a class and four numbers.") from error
        box = _corners(np.array([[x, y, width, height]]))
        if class_number not in range(classes) or not is_valid(box)[0]:
            raise InputError(f"{file}, line {number}: expected a class below {classes} and a box within 0 and 1.")
        found.append([class_number, *box[0].clip(0, 1)])
    return np.array(found).reshape(-1, 5)
