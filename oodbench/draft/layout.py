"""Works out the `table` of a protocol from what a folder or table holds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from oodbench.data.labels.folders import read_parts_folder
from oodbench.data.labels.rows import SPLITS, Labels, read_labels
from oodbench.data.labels.words import BAD, GOOD, LOOSE, UNLABELLED, is_undecided, means_bad
from oodbench.data.parts.part_names import PART_COLUMNS, find_view_marks
from oodbench.data.sources.files import find_file, refuse_dangling_links
from oodbench.data.sources.tables import TABLE_SUFFIXES, NoHeader, Table, names_an_image, normalise, read_table
from oodbench.errors import InputError, suggest
from oodbench.protocol.schema import Input, LabelTable

_NO_LABEL = {"train", "test", "val", "valid", "validation", "mask", "masks", "ground_truth", *UNLABELLED} - {LOOSE}
LABEL_COLUMNS = ["label", "quality", "status", "result", "verdict", "class"]
_COLUMNS = {
    "file": ["file", "file_name", "filename", "image", "image_path", "file_path", "path"],
    "label": LABEL_COLUMNS,
    "group": PART_COLUMNS,
    "defect": ["defect", "defect_type"],
    "mask": ["mask", "mask_path", "mask_file"],
    "feature": ["feature"],
    "template": ["template"],
    "split": ["split"],
    "category": ["category", "object", "product"],
}

Model = TypeVar("Model", Input, LabelTable)


def labels_of(
    path: Path,
    good: Sequence[str],
    bad: Sequence[str],
    columns: Mapping[str, str | None],
    pattern: str | None,
    unlabelled: Sequence[str],
    encoding: str | None,
    header: bool,
) -> tuple[Labels, dict[str, Any]]:
    """Returns the rows of a folder or table, and the keys with which a protocol would read them."""
    refuse_dangling_links([path])
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if table := find_table(path):
        keys = of_table(table, good, bad, columns, unlabelled, encoding, header)
    else:
        keys = of_folder(path, good, bad, unlabelled)
    keys = {"path": str(table or path), **keys}
    if pattern:
        keys["group_pattern"] = pattern
    root = Path(keys["root"]) if "root" in keys else None
    labels = read_labels(valid(LabelTable, keys), table or path, root, None)
    if "group" not in labels.columns and (marks := find_view_marks(labels.file_names())):
        keys["view_marks"] = marks
        labels = read_labels(valid(LabelTable, keys), table or path, root, None)
    return labels, keys


def valid(model: type[Model], keys: Mapping[str, Any]) -> Model:
    """Returns the model of these keys, or raises its first complaint as an `InputError`."""
    try:
        return model(**keys)
    except ValueError as error:
        raise InputError(str(error.errors()[0]["msg"]).removeprefix("Value error, ")) from error  # type: ignore[attr-defined]


def find_table(path: Path) -> Path | None:
    """Returns the label table that `path` is or holds, or None for a plain folder of images."""
    if path.is_file():
        return path
    candidates = [file for file in sorted(path.iterdir()) if file.suffix.lower() in TABLE_SUFFIXES]
    tables = [file for file in candidates if normalise(file.stem) in ("labels", "metadata")]
    if len(tables) > 1:
        raise InputError(f"{path} has both {tables[0].name} and {tables[1].name}. Give the one to use in its place.")
    return tables[0] if tables else None


def of_folder(folder: Path, good: Sequence[str], bad: Sequence[str], unlabelled: Sequence[str] = ()) -> dict[str, Any]:
    found = read_parts_folder(folder)
    labels = Counter(map(normalise, found.table.text("label")))
    subfolders = {normalise(path.name) for path in folder.iterdir()}
    names_subfolders = any(normalise(name) in subfolders - set(labels) for name in good)
    keeps_its_split = not found.layout.own_labels and any(found.table.text("split", required=False))
    if names_subfolders and not keeps_its_split:
        found = read_parts_folder(folder, [name for name in good if normalise(name) != "good"])
        labels = Counter(map(normalise, found.table.text("label")))
    if not found.layout.own_labels:
        named = [[name for name in names if normalise(name) in labels] for names in (good, bad, unlabelled)]
        keys = _sorted_labels(found.table, labels, ["good", *named[0]], named[1], named[2], "subfolders")
        return keys | _columns_of(found.table, keys["good"])
    if LOOSE in labels and len(labels) > 1 and not good:
        raise InputError(
            f"{folder} has images both in it and in subfolders. Move the {labels[LOOSE]} loose ones, or name "
            f"the good subfolders with --good ('{LOOSE}' stands for the loose images)."
        )
    if list(labels) == [LOOSE] and not good:
        if normalise(folder.resolve().name) in BAD:
            raise InputError(
                f"The name of {folder} says that its images are bad. Give the folder that has good ones too."
            )
        good = [LOOSE]
    keys = _sorted_labels(found.table, labels, good, bad, unlabelled, "subfolders")
    return keys | _columns_of(found.table, keys["good"])


def _columns_of(table: Table, good: Sequence[str]) -> dict[str, Any]:
    """Returns the keys for those columns of a folder's table that say something."""
    cells = {column: table.text(column, required=False) for column in table.header}
    has_split = {SPLITS.get(cell) for cell in cells["split"]} == {"train", "test"}
    rows = zip(cells["defect"], cells["label"], strict=True)
    defects = {defect for defect, label in rows if normalise(label) not in good} - {""}
    keys: dict[str, Any] = {}
    if any(cells["mask"]):
        keys["mask"] = "mask"
    if len(defects) > 1 or (defects and has_split):
        keys["defect"] = "defect"
    if all(cells["part"]):
        keys["group"] = "part"
    if has_split:
        keys["split"] = "split"
    if len(set(cells["category"])) > 1:
        keys |= {"category": "category"} if has_split else {"by": ["category"]}
    return keys


def of_table(
    path: Path,
    good: Sequence[str],
    bad: Sequence[str],
    given: Mapping[str, str | None],
    unlabelled: Sequence[str] = (),
    encoding: str | None = None,
    header: bool = True,
) -> dict[str, Any]:
    keys: dict[str, Any] = {"encoding": encoding} if encoding else {}
    try:
        table = _with_header(path, given.get("file"), encoding) if header else None
    except NoHeader:
        table = None
    if table is None:
        table = read_table(path, [name for name in given.values() if name] or ["1"], encoding, header=False)
        keys |= {"header": False, **_by_position(table, given)}
    else:
        keys |= _by_name(table, given)
    first = table.text(keys["file"])[0].replace("\\", "/")
    if not find_file(path.parent, first) and find_file(path.parent / "images", first):
        keys["root"] = str(path.parent / "images")
    labels = Counter(map(normalise, table.text(keys["label"])))
    return keys | _sorted_labels(table, labels, good, bad, unlabelled, "labels")


def _by_name(table: Table, given: Mapping[str, str | None]) -> dict[str, Any]:
    path, header = table.path, list(filter(None, table.header))
    keys: dict[str, Any] = {}
    for key, usual in _COLUMNS.items():
        found = [name] if (name := given.get(key)) else [name for name in usual if name in table]
        if key in given and len(found) > 1:
            raise InputError(
                f"Both '{found[0]}' and '{found[1]}' of {path} may be the {key}. Say which with --{key}-column."
            )
        if found and found[0] not in table:
            raise InputError(
                f"{path} has no column '{found[0]}'. {suggest(found[0], header)}{table.doubt(str(header))}"
            )
        if found and found[0] not in keys.values():
            keys[key] = found[0]
    if "label" not in keys:
        question = f"Which of {', '.join(header)} in {path} is the label?"
        raise InputError(f"{question} Say with --label-column.{table.doubt(str(header))}")
    for box in (["x1", "y1", "x2", "y2"], ["xmin", "ymin", "xmax", "ymax"]):
        if all(name in table for name in box):
            keys["box"] = box
    if "mask" in keys and not any(table.text(keys["mask"], required=False)):
        del keys["mask"]
    splits = table.text(keys["split"], required=False) if "split" in keys else []
    if {SPLITS.get(normalise(cell)) for cell in splits} != {"train", "test"}:
        keys = {key: name for key, name in keys.items() if key not in ("split", "category")}
    return keys


def _by_position(table: Table, given: Mapping[str, str | None]) -> dict[str, str]:
    """Finds the images in a table without a header. The label is the only other column, or else must be given."""
    keys = {key: name for key, name in given.items() if name}
    cells = dict(zip(table.header, table.rows[0], strict=False))
    candidates = {"file": [number for number, cell in cells.items() if names_an_image(cell)]}
    candidates["label"] = [number for number, cell in cells.items() if cell and number not in candidates["file"]]
    for key, numbers in candidates.items():
        if key not in keys and len(numbers) != 1:
            shown = ", ".join(f"{number}: {cell}" for number, cell in cells.items())
            raise InputError(
                f"{table.path} has no header. Which column is the {key} ({shown})? Say with --{key}-column."
            )
        keys[key] = keys.get(key) or numbers[0]
    return keys


def _with_header(path: Path, column: str | None, encoding: str | None) -> Table:
    errors = []
    for name in [column] if column else _COLUMNS["file"]:
        try:
            return read_table(path, [name], encoding)
        except InputError as error:
            errors.append(error)
            if not isinstance(error, NoHeader) and (column or "has no column" not in str(error)):
                raise
    if isinstance(errors[0], NoHeader):
        raise errors[0]
    raise InputError(f"{errors[0]} Name the column of the images with --file-column.")


def _is_the_opposite(name: str, table: Table) -> bool:
    """Whether the only label beside the good ones must mean bad. A subfolder may be there for any other reason."""
    if name in _NO_LABEL or is_undecided(name):
        return False
    return table.path.is_file() or name.lstrip("-").isdecimal() and len(name) <= 2


def _sorted_labels(
    table: Table,
    labels: Counter[str],
    good: Sequence[str],
    bad: Sequence[str],
    unlabelled: Sequence[str],
    what: str,
) -> dict[str, Any]:
    """Only words that can mean nothing else count as good or bad: 0 and 1 are used both ways round."""
    found = ", ".join(f"{name} ({count:,})" for name, count in labels.most_common(20))
    doubt = table.doubt(found)
    good, bad, unlabelled = ([normalise(name) for name in names] for names in (good, bad, unlabelled))
    for name in (*good, *bad, *unlabelled):
        if name not in labels:
            raise InputError(f"'{name}' is not among the {what}: {found}.{doubt}")
    chosen = list(dict.fromkeys(good)) or [name for name in labels if name in GOOD]
    if not chosen:
        raise InputError(f"Which of these {what} mean good? {found}. Say so with --good.{doubt}")
    others = [name for name in labels if name not in (*chosen, *unlabelled) and (name != LOOSE or name in bad)]
    unknown = [name for name in others if name not in bad and not means_bad(name)]
    if good and not bad and len(others) == 1 and _is_the_opposite(others[0], table):
        unknown = []
    if unknown:
        more = f" And {', '.join(unknown[1:20])}?" if len(unknown) > 1 else ""
        raise InputError(
            f"Does '{unknown[0]}' mean good or bad?{more} The {what} are {found}. Name each with --good, --bad or "
            "--unlabelled; commas separate several."
        )
    keys = {"good": chosen, "bad": others, "unlabelled": list(unlabelled)}
    return {key: names for key, names in keys.items() if names}
