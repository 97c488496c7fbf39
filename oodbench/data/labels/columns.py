"""Reads and checks each kind of column in a table of parts."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.data.labels import words
from oodbench.data.parts.feature_rules import FeatureRules
from oodbench.data.sources.listing import find_file, find_images, refuse_dangling_links
from oodbench.data.sources.tables import Table, normalise
from oodbench.errors import InputError, suggest
from oodbench.protocol.schema import LabelTable

MOST_BY_VALUES = 100  # of a column in `by`, since the report has a line for each


def normalised(table: Table, column: str, required: bool = True) -> list[str]:
    """Returns a column's cells in the form in which names are compared."""
    return [normalise(cell) for cell in table.text(column, required)]


def paths(table: Table, column: str, required: bool = True) -> list[str]:
    """Returns a column of paths, with forward slashes."""
    return [cell.replace("\\", "/") for cell in table.text(column, required)]


def is_bad(table: Table, spec: LabelTable) -> np.ndarray:
    """Returns whether each row is bad, and refuses a label that is neither good nor bad.

    Without `spec.bad`, only the commonest other label is bad: a third could as well be a misspelt good one.
    """
    labels = normalised(table, spec.label)
    good = {normalise(label) for label in spec.good}
    if good.isdisjoint(labels):
        hint = suggest(spec.good[0], set(labels)) + table.encoding_advice("".join(labels))
        raise InputError(f"no row of {table.path} has the label '{spec.good[0]}'. {hint}")
    bad = {normalise(label) for label in spec.bad or ()}
    if not bad:
        others = Counter(label for label in labels if label not in good and not words.is_undecided(label))
        bad = {label for label, _ in others.most_common(1)}
    _refuse_other_labels(table, labels, good, bad)
    return np.array([label not in good for label in labels])


def _refuse_other_labels(table: Table, labels: Sequence[str], good: set[str], bad: set[str]) -> None:
    for row, label in enumerate(labels):
        if label not in good and label not in bad:
            known = f"neither good ({', '.join(sorted(good))}) nor bad ({', '.join(sorted(bad)) or 'none'})"
            remedy = "correct it, or list it under `good`, `bad` or `unlabelled`"
            raise table.error(row, f"the label '{label}' is {known}; {remedy}")


def image_folder(table: Table, column: str, root: Path) -> Path:
    """Returns the folder that the files are relative to: `root`, or else its folder `images`, or the one above it."""
    names = paths(table, column)
    for folder in (root, root / "images", root.absolute().parent):
        if any(find_file(folder, name) for name in names):
            return folder
    return root


def expected_files(table: Table, column: str, root: Path) -> list[Path]:
    """Returns each row's file, whether or not it exists."""
    return [find_file(root, name) or root / name for name in paths(table, column)]


def files(table: Table, column: str, root: Path) -> list[Path]:
    """Returns each row's file, which must exist."""
    found = []
    for row, name in enumerate(paths(table, column)):
        file = find_file(root, name)
        if file is None:
            refuse_dangling_links([root / name])
            raise table.error(row, f"there is no file {root / name}")
        found.append(file)
    return found


def splits(table: Table, column: str) -> list[str]:
    """Returns train or test for each row. Validation rows are trained on, unless no others are there to test."""
    cells = normalised(table, column)
    for row, cell in enumerate(cells):
        if cell not in words.SPLITS:
            raise table.error(row, f"'{column}' should be train or test, not '{table.text(column)[row]}'")
    if "test" in cells:
        return [words.SPLITS[cell] for cell in cells]
    return ["train" if cell == "train" else "test" for cell in cells]


def has_both_sides(table: Table, column: str) -> bool:
    """Returns whether a column gives every row a side of a split, and has training rows as well as test rows."""
    sides = {words.SPLITS.get(cell) for cell in normalised(table, column, required=False)}
    return sides == {"train", "test"}


def features(table: Table, column: str, rules: FeatureRules) -> list[str]:
    """Returns each row's feature, by the name that the protocol gives it."""
    names = [rules.name(cell) for cell in table.text(column)]
    known = set(names).union(*rules.templates.values())
    unknown = sorted(set(rules.pads) - known)
    if unknown:
        raise InputError(f"`feature_pad` names '{unknown[0]}', which no row has. {suggest(unknown[0], known)}")
    return names


def templates(table: Table, feature_names: Sequence[str], rules: FeatureRules) -> list[str]:
    """Returns for each row the first of the protocol's `templates` that holds its feature."""
    names = []
    for row, feature in enumerate(feature_names):
        template = rules.template(feature)
        if template is None:
            raise table.error(row, f"none of `templates` holds the feature '{feature}'")
        names.append(template)
    return names


def breakdowns(table: Table, spec: LabelTable) -> dict[str, np.ndarray]:
    """Returns the columns by which results are broken down: the category, the variant, and those in `spec.by`."""
    columns = {"category": spec.category} if spec.category else {}
    columns |= {normalise(column): column for column in (spec.variant, *(spec.by or ())) if column}
    found = {}
    for name, column in columns.items():
        values = values_to_report(table, column)
        count = len(set(values))
        is_category = name == "category" and spec.category
        if count > MOST_BY_VALUES and not is_category:
            key = "variant" if column == spec.variant else "by"
            raise InputError(f"`{key}`: the column '{column}' has {count:,} values, and the limit is {MOST_BY_VALUES}.")
        found[name] = values
    return found


def values_to_report(table: Table, column: str) -> np.ndarray:
    """Returns the cells of a column by which results are broken down."""
    return np.array([cell or "(empty)" for cell in normalised(table, column, required=False)])


def masks(table: Table, column: str, roots: Sequence[Path]) -> list[list[Path]]:
    """Returns each row's mask files, from the first of `roots` that has them. Finding none at all is an error."""
    cells = paths(table, column, required=False)
    found = [_masks_in_cell(cell, roots) for cell in cells]
    if any(cells) and not any(found):
        row = next(row for row, cell in enumerate(cells) if cell)
        raise table.error(row, f"there is no file {roots[0] / cells[row]}, and no other mask is found")
    return found


def _masks_in_cell(cell: str, roots: Sequence[Path]) -> list[Path]:
    """A cell names a mask, several with | or ; between them, or a folder of them. If one is missing, it has none."""
    names = [name.strip() for name in re.split("[|;]", cell) if name.strip()]
    found = [_masks_named(name, roots) for name in names]
    if all(found):
        return [file for some in found for file in some]
    if len(names) > 1 and "|" not in cell:  # the semicolon may belong to one file's name
        return _masks_named(cell, roots)
    return []


def _masks_named(name: str, roots: Sequence[Path]) -> list[Path]:
    for root in roots:
        refuse_dangling_links([root / name])
        file = find_file(root, name)
        if file:
            return [file]
        if (root / name).is_dir():
            images, _ = find_images(root / name)
            return images
    return []
