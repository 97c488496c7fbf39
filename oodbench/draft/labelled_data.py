"""Reads a folder or table for which there is no protocol yet, and works out the `data.table` that would read it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from oodbench.data.labels.folders import find_table
from oodbench.data.labels.rows import Labels, read_labels
from oodbench.data.parts.view_marks import find_view_marks
from oodbench.data.sources.listing import refuse_dangling_links
from oodbench.data.sources.tables import normalise
from oodbench.draft.folder_keys import folder_keys
from oodbench.draft.options import LabelOptions
from oodbench.draft.table_keys import table_keys
from oodbench.errors import InputError
from oodbench.protocol.schema import Input, LabelTable

Section = TypeVar("Section", Input, LabelTable)


def read_labelled_data(path: Path, options: LabelOptions) -> tuple[Labels, dict[str, Any]]:
    """Returns the rows of a folder or table, and the keys of the `data.table` with which a protocol reads the same."""
    refuse_dangling_links([path])
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    table = find_table(path)
    if table:
        keys = {"path": str(table), **table_keys(table, options)}
    else:
        keys = {"path": str(path), **folder_keys(path, options)}
    if keys.get("category") == normalise(options.variant_column or ""):  # one fit for all, in place of one for each
        del keys["category"]
    if options.annotations == "none":
        keys["annotations"] = "none"
    if options.group_pattern:
        keys["group_pattern"] = options.group_pattern
    labels = read_with(keys)
    if "group" not in labels.columns:
        marks = find_view_marks(labels.file_names())
        if marks:
            keys["view_marks"] = marks
            labels = read_with(keys)
    return labels, keys


def read_with(keys: Mapping[str, Any]) -> Labels:
    """Returns the rows that these keys of `data.table` give."""
    spec = validated(LabelTable, keys)
    root = Path(spec.root) if spec.root else None
    return read_labels(spec, Path(spec.path), root, box_labels=None)


def validated(section: type[Section], keys: Mapping[str, Any]) -> Section:
    """Builds a section of a protocol from its keys, and raises its first problem as an `InputError`."""
    try:
        return section(**keys)
    except ValidationError as error:
        problem = error.errors()[0]
        from_our_validator = problem.get("ctx", {}).get("error")
        raise InputError(str(from_our_validator or problem["msg"])) from error
