"""Works out the keys of `data.table` for a table of labels: which column holds what."""

from pathlib import Path
from typing import Any

from oodbench.data.labels import columns, words
from oodbench.data.labels.folders import Listing
from oodbench.data.parts.part_names import PART_COLUMNS
from oodbench.data.sources.listing import find_file
from oodbench.data.sources.tables import MissingColumn, NoHeader, Table, names_an_image, normalise, read_table
from oodbench.draft.annotation_keys import annotation_keys
from oodbench.draft.good_and_bad import label_keys
from oodbench.draft.options import LabelOptions
from oodbench.errors import InputError, suggest

# The usual names of the column for each key.
USUAL_COLUMNS = {
    "file": ["file", "file_name", "filename", "image", "image_path", "file_path", "path"],
    "label": words.LABEL_COLUMNS,
    "group": PART_COLUMNS,
    "defect": ["defect", "defect_type"],
    "mask": ["mask", "mask_path", "mask_file"],
    "feature": ["feature"],
    "template": ["template"],
    "split": ["split"],
    "category": ["category", "object", "product"],
}
USUAL_BOX_COLUMNS = (["x1", "y1", "x2", "y2"], ["xmin", "ymin", "xmax", "ymax"])


def table_keys(path: Path, options: LabelOptions) -> dict[str, Any]:
    """Returns how to read the table, its columns, where its images are, and which labels are good and bad."""
    keys: dict[str, Any] = {"encoding": options.encoding} if options.encoding else {}
    table = _read_with_header(path, options) if options.header else None
    if table is None:
        numbers = list(filter(None, options.columns.values())) or ["1"]
        table = read_table(path, numbers, options.encoding, header=False)
        keys["header"] = False
        keys |= _columns_by_position(table, options)
    else:
        keys |= _columns_by_name(table, options)
    first_image = columns.paths(table, keys["file"])[0]
    if not find_file(path.parent, first_image) and find_file(path.parent / "images", first_image):
        keys["root"] = str(path.parent / "images")
    return keys | (_annotation_keys(table, keys, options) or label_keys(table, keys["label"], options))


def _annotation_keys(table: Table, keys: dict[str, Any], options: LabelOptions) -> dict[str, Any]:
    """Annotations beside a table of features or boxes locate those, and are not read unless the user asks."""
    if ("feature" in keys or "box" in keys) and not options.annotations:
        return {}
    folder = columns.image_folder(table, keys["file"], table.path.parent)
    return annotation_keys(Listing(table), keys["label"], columns.expected_files(table, keys["file"], folder), options)


def _read_with_header(path: Path, options: LabelOptions) -> Table | None:
    """Reads the table from the row that names its column of files. Returns None if it starts with data instead."""
    names = [options.file_column] if options.file_column else USUAL_COLUMNS["file"]
    errors = []
    for name in names:
        try:
            return read_table(path, [name], options.encoding)
        except (MissingColumn, NoHeader) as error:
            errors.append(error)
    if isinstance(errors[0], NoHeader):
        return None
    if options.file_column:
        raise errors[0]
    raise InputError(f"{errors[0]} Name the column of the images with --file-column.")


def _columns_by_name(table: Table, options: LabelOptions) -> dict[str, Any]:
    """Returns the keys for the columns that the user named or that have their usual names. None serves two keys."""
    keys: dict[str, Any] = {}
    for key in USUAL_COLUMNS:
        column = _column_for(key, table, options)
        if column and column not in keys.values():
            keys[key] = column
    if "label" not in keys:
        header = ", ".join(filter(None, table.header))
        raise InputError(
            f"Which of {header} in {table.path} is the label? Say with --label-column.{table.encoding_advice(header)}"
        )
    for box in USUAL_BOX_COLUMNS:
        if all(name in table for name in box):
            keys["box"] = box
    return _without_useless_columns(table, keys)


def _column_for(key: str, table: Table, options: LabelOptions) -> str | None:
    named = options.columns.get(key)
    if named and named not in table:
        header = list(filter(None, table.header))
        raise InputError(
            f"{table.path} has no column '{named}'. {suggest(named, header)}{table.encoding_advice(str(header))}"
        )
    if named:
        return named
    found = [name for name in USUAL_COLUMNS[key] if name in table and name != normalise(options.variant_column or "")]
    if len(found) > 1 and key in options.columns:
        raise InputError(
            f"Both '{found[0]}' and '{found[1]}' of {table.path} may be the {key}. Say which with --{key}-column."
        )
    return found[0] if found else None


def _without_useless_columns(table: Table, keys: dict[str, Any]) -> dict[str, Any]:
    """Drops an empty column of masks, a split that lacks a side, and categories without a split."""
    useless = []
    if "mask" in keys and not any(table.text(keys["mask"], required=False)):
        useless.append("mask")
    if "split" not in keys or not columns.has_both_sides(table, keys["split"]):
        useless += ["split", "category"]
    return {key: column for key, column in keys.items() if key not in useless}


def _columns_by_position(table: Table, options: LabelOptions) -> dict[str, str]:
    """Finds the images in a table without a header. The label is the only other column, or else must be named."""
    keys = {key: number for key, number in options.columns.items() if number}
    first_row = dict(zip(table.header, table.rows[0], strict=False))
    images = [number for number, cell in first_row.items() if names_an_image(cell)]
    others = [number for number, cell in first_row.items() if cell and not names_an_image(cell)]
    if "file" not in keys:
        keys["file"] = _only_candidate("file", images, table)
    if "label" not in keys:
        keys["label"] = _only_candidate("label", others, table)
    return keys


def _only_candidate(key: str, numbers: list[str], table: Table) -> str:
    if len(numbers) != 1:
        shown = ", ".join(f"{number}: {cell}" for number, cell in enumerate(table.rows[0], 1))
        raise InputError(f"{table.path} has no header. Which column is the {key} ({shown})? Say with --{key}-column.")
    return numbers[0]
