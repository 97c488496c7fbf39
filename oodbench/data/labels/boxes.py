"""Boxes from a table's columns and from YOLO label files, as left, top, right and bottom in shares of the image."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.data.images.image_files import upright_size
from oodbench.data.sources.tables import Table, normalise, read_text
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol import yamlfile
from oodbench.protocol.schema import LabelTable

WHOLE = (0.0, 0.0, 1.0, 1.0)


def from_columns(table: Table, spec: LabelTable, files: Sequence[Path], unreadable: Sequence[float] = ()) -> np.ndarray:
    """Returns N×4 boxes. An image that cannot be read is an error, unless `unreadable` is the box to give it."""
    assert spec.box
    if len(spec.box) == 1:
        cells = [_split(cell) for cell in table.text(spec.box[0])]
        if odd := [index for index, cell in enumerate(cells) if len(cell) != 4]:
            raise table.error(odd[0], f"'{spec.box[0]}' should hold four numbers")
        names = [f"{normalise(spec.box[0])}[{index}]" for index in range(4)]
        table, spec = dataclasses.replace(table, header=names, rows=cells), spec.model_copy(update={"box": names})
    boxes = np.array([table.floats(column) for column in spec.box or ()]).T
    if spec.box_format == "yolo":
        boxes = corners(boxes)
    else:
        if boxes.max() <= 1:
            raise InputError(f"{table.path}: the boxes lie within 0 and 1, so they are not pixels. Set `box_format`.")
        if spec.box_format == "xywh":
            boxes[:, 2:] += boxes[:, :2]
        for index, file in enumerate(files):
            try:
                boxes[index] /= np.tile(upright_size(file), 2)
            except (OSError, ValueError) as error:
                if not unreadable:
                    raise table.error(index, f"{file} cannot be read ({describe(error)})") from error
                boxes[index] = unreadable
    if len(wrong := np.flatnonzero(~is_valid(boxes))):
        raise table.error(int(wrong[0]), f"as {spec.box_format}, its box is empty or leaves the image")
    return boxes.clip(0, 1)


def _split(text: str) -> list[str]:
    """Commas separate the numbers, unless spaces or semicolons already make four."""
    spaced = [part.strip(",") for part in re.split(r"[\s;]+", text.strip("[]() "))]
    return spaced if len(spaced) == 4 else [part.strip() for part in text.strip("[]() ").split(",")]


def corners(centred: np.ndarray) -> np.ndarray:
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def is_valid(boxes: np.ndarray) -> np.ndarray:
    """Labelling tools let a box run a little over the edge."""
    clipped = boxes.clip(0, 1)
    return (clipped[:, 2:] > clipped[:, :2]).all(1) & (np.abs(boxes - clipped) <= 0.05).all(1)


def class_names(folder: Path) -> list[str]:
    """Reads classes.txt or data.yaml, in the folder of labels or up to two above it. Only `names` is read."""
    for place in (folder, folder.parent, folder.parent.parent):
        if (place / "classes.txt").is_file():
            return [normalise(line) for line in read_text(place / "classes.txt").splitlines() if line.strip()]
        if (place / "data.yaml").is_file():
            names = yamlfile.read(place / "data.yaml").get("names") or []
            names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
            return [normalise(str(name)) for name in names]
    raise InputError(f"there is no classes.txt or data.yaml in or above {folder} to name the classes of its boxes.")


def read_label_file(file: Path, classes: int) -> np.ndarray:
    """Returns a row for each line `class centre_x centre_y width height`: the class and the box.

    No file means no boxes.
    """
    rows = []
    for number, line in enumerate(read_text(file).splitlines() if file.is_file() else (), 1):
        if not line.strip():
            continue
        try:
            kind, x, y, width, height = map(float, line.split())
        except ValueError as error:
            raise InputError(f"{file}, line {number}: expected a class and four numbers.") from error
        box = corners(np.array([[x, y, width, height]]))
        if kind not in range(classes) or not is_valid(box)[0]:
            raise InputError(f"{file}, line {number}: expected a class below {classes} and a box within 0 and 1.")
        rows.append([kind, *box[0].clip(0, 1)])
    return np.array(rows).reshape(-1, 5)


def from_labels(
    table: Table, folder: Path, files: Sequence[Path], features: Sequence[str], names: Sequence[str]
) -> tuple[np.ndarray, dict[Path, np.ndarray]]:
    """Returns each row's box, which is the one of its own feature; and all the boxes of each image, by position in
    `names`.
    """
    classes = class_names(folder)
    if unknown := [name for name in names if name not in classes]:
        raise InputError(f"the boxes in {folder} have no class '{unknown[0]}'. {suggest(unknown[0], classes)}")
    position = np.array([names.index(name) if name in names else -1 for name in classes])
    scenes = {}
    for file in dict.fromkeys(files):
        labels = read_label_file(folder / f"{file.stem}.txt", len(classes))
        labels[:, 0] = position[labels[:, 0].astype(int)]
        scenes[file] = labels[labels[:, 0] >= 0]
    if len({file.stem for file in scenes}) < len(scenes):
        raise InputError(f"two images of {table.path} have the same name, so the files in {folder} are ambiguous.")
    boxes = []
    for index, (file, feature) in enumerate(zip(files, features, strict=True)):
        own = scenes[file][scenes[file][:, 0] == names.index(feature)]
        if len(own) != 1:
            raise table.error(index, f"{folder / file.stem}.txt should have one box of '{feature}', not {len(own)}")
        boxes.append(own[0, 1:])
    return np.array(boxes), scenes
