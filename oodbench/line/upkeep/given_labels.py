"""Reads the labels of a folder or table that is given to `update`, so that bad parts are not learnt as good ones."""

from collections.abc import Collection
from pathlib import Path

from oodbench.data.labels import words
from oodbench.data.labels.folders import find_table
from oodbench.data.sources.listing import find_images
from oodbench.data.sources.tables import TABLE_SUFFIXES, normalise, read_table
from oodbench.line.bundle.record import TableSettings

_NO_LABEL = "(none)"


def contrary_labels(path: Path, given_as: str, settings: TableSettings, variants: Collection[str] = ()) -> set[str]:
    """Returns the labels in a table's column or a folder's subfolders, unless they can all mean `given_as`.

    Args:
        path: A file, folder or table.
        given_as: `good` or `bad`: what all of its images would be taken for.
        settings: Those of the table that the bundle was fitted on, whose own words for good and bad come first.
        variants: The bundle's. Subfolders of these names are no labels.
    """
    if not path.is_dir() and path.suffix.lower() not in TABLE_SUFFIXES:
        return set()
    table = find_table(path)
    labels = _labels_in_table(table, settings) if table else _labels_in_folder(path, settings, variants)
    meanings = {_meaning(label, settings) for label in labels}
    if given_as == "bad":
        is_contrary = "good" in meanings or labels == {"0", "1"}
    elif table or len(labels) > 1:  # unknown words may then stand for good and bad
        is_contrary = bool(meanings - {"good"})
    else:  # a single folder of an unknown name is a batch of images
        is_contrary = "bad" in meanings
    return labels if is_contrary else set()


def _meaning(label: str, settings: TableSettings) -> str | None:
    own_good = [normalise(word) for word in settings.good]
    own_bad = [normalise(word) for word in settings.bad or ()]
    return words.meaning(label, own_good, own_bad)


def _labels_in_table(path: Path, settings: TableSettings) -> set[str]:
    """Returns the words in the column of labels, if there is one. A verdict is no label: a false alarm's is bad."""
    table = read_table(path, [settings.file], settings.encoding, settings.header)
    usual_columns = [name for name in words.LABEL_COLUMNS if name != "verdict"]
    for column in (settings.label, *usual_columns):
        if column in table:
            labels = {normalise(cell) or _NO_LABEL for cell in table.text(column, required=False)}
            return set() if labels == {_NO_LABEL} else labels
    return set()


def _labels_in_folder(folder: Path, settings: TableSettings, variants: Collection[str]) -> set[str]:
    """An image's label is the outermost of its subfolders that says good or bad, or else the innermost."""
    images, _ = find_images(folder)
    labels = set()
    for subfolder in {image.parent.relative_to(folder) for image in images}:
        names = [normalise(name) for name in subfolder.parts if normalise(name) not in variants] or [_NO_LABEL]
        telling = [name for name in names if _meaning(name, settings)]
        labels.add(telling[0] if telling else names[-1])
    return labels
