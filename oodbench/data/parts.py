"""A table of labelled parts, as samples."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csgraph

from oodbench.contract.dataset import Records
from oodbench.data import decoding, preprocess
from oodbench.data.files import find_file
from oodbench.data.samples import Samples
from oodbench.data.splits import TestSet
from oodbench.data.tables import Table, fold, read_table
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Input, LabelTable


def read_parts(spec: LabelTable, inputs: Input, data: Path) -> tuple[TestSet, list[str]]:
    """Every row, with label 1 for bad; and remarks for the leaderboard."""
    path = locate(spec.path, data)
    root = locate(spec.root, data) if spec.root else path.parent
    table = read_table(path, [name for name in (spec.file, spec.label, spec.group, spec.mask, spec.defect) if name])
    is_bad = _is_bad(table, spec)
    ids = np.array([name.replace("\\", "/") for name in table.text(spec.file)], dtype=object)
    files = _files(table, spec.file, root, required=True)
    rows = np.arange(len(ids))
    file, hashes = decoding.decode(Records(files), rows, ids, inputs, path.name)
    named = np.unique([name.casefold() for name in table.text(spec.group or spec.file)], return_inverse=True)[1]
    groups = _joined(named, hashes)
    notes = []
    if joined := named.max() + 1 - len(np.unique(groups)):
        notes.append(f"data.table: identical images join {joined} of the groups to others, and keep them in one fold.")
    samples = Samples(file, rows, ids, hashes, is_bad.astype(np.int64), ("good", "bad"), groups)
    masks = defects = None
    if spec.mask:
        items = _Masks(table, _files(table, spec.mask, root, required=False), is_bad)
        grey = inputs.model_copy(update={"channels": 1, "interpolation": "nearest"})
        file, hashes = decoding.decode(Records(items), rows, ids, grey, "masks")
        masks = Samples(file, rows, ids, hashes, samples.labels, samples.classes, groups)
    if spec.defect:
        kinds = [fold(kind) or "unnamed" for kind in table.text(spec.defect, required=False)]
        defects = np.where(is_bad, kinds, "")
    return TestSet(samples, is_bad, masks, defects), notes


def _is_bad(table: Table, spec: LabelTable) -> np.ndarray:
    """Without `bad`, a third label could as well be a misspelt good one, so it is not guessed at."""
    labels = [fold(label) for label in table.text(spec.label)]
    good = {fold(label) for label in spec.good}
    if not good & set(labels):
        raise InputError(f"no row of {table.path} has the label '{spec.good[0]}'. {suggest(spec.good[0], set(labels))}")
    others = Counter(label for label in labels if label not in good)
    bad = {fold(label) for label in spec.bad} if spec.bad else {label for label, _ in others.most_common(1)}
    for index, label in enumerate(labels):
        if label not in good | bad:
            known = f"neither good ({', '.join(sorted(good))}) nor bad ({', '.join(sorted(bad))})"
            raise table.error(index, f"the label '{label}' is {known}; correct it, or list it under `good` or `bad`")
    return np.array([label not in good for label in labels])


def _files(table: Table, column: str, root: Path, required: bool) -> list[Path | None]:
    files = []
    for index, name in enumerate(table.text(column, required)):
        files.append(find_file(root, name.replace("\\", "/")) if name else None)
        if name and not files[-1]:
            raise table.error(index, f"there is no file {root / name}")
    return files


def _joined(named: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Rows that share a group or an image, directly or through others, get one number, whatever the rows' order."""
    images = np.unique(hashes, return_inverse=True)[1] + len(named)
    links = coo_array((np.ones(len(named)), (named, images)), shape=(2 * len(named),) * 2)
    components = csgraph.connected_components(links, directed=False)[1][named]
    least = np.full(components.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(least, components, hashes)
    return least[components]


class _Masks:
    """Each as true where it is above half of its largest value, so that 0/1 and 0/255 mean the same."""

    def __init__(self, table: Table, files: list[Path | None], is_bad: np.ndarray) -> None:
        self.table, self.files = table, files
        for index in np.flatnonzero(is_bad):
            if not files[index]:
                raise table.error(int(index), "a bad part has no mask; give one, or leave `mask` out of the protocol")

    def __getitem__(self, index: int) -> np.ndarray:
        if (file := self.files[index]) is None:
            return np.zeros((1, 1), bool)
        try:
            levels = preprocess.read_levels(file)
        except Exception as error:
            raise self.table.error(index, f"the mask {file} cannot be read ({describe(error)})") from error
        return levels > levels.max() / 2
