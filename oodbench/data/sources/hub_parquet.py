"""Finds the Parquet files of a named set in the data folder, and gives their classes the official names."""

import dataclasses
import glob
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.contract.dataset import HubParquet, Records
from oodbench.data.sources.containers import read_parquet
from oodbench.errors import InputError


def find(data: Path, name: str, split: str, hub: HubParquet | None) -> list[Path]:
    """Returns the split's files in the set's own folder, or in one of its subfolders."""
    stem = glob.escape(split)
    patterns = [f"{stem}-*.parquet", f"{stem}.parquet", f"*/{stem}-*.parquet"]
    if hub:  # a repository may hold other forms of the set, such as SVHN's full numbers
        patterns.insert(2, f"{hub.folder}/{glob.escape(hub.split_names.get(split, split))}-*.parquet")
    found = next(filter(None, (sorted((data / name).glob(pattern)) for pattern in patterns)), [])
    if len(folders := sorted({file.parent.name for file in found})) > 1:
        raise InputError(f"{data / name} has '{split}' in {' and '.join(folders)}. Name one of those as `path`.")
    return found


def find_snapshot(data: Path, split: str, hub: HubParquet) -> list[Path]:
    """Returns the split's files, if `data` is a snapshot of the repository or a Hugging Face cache that holds one."""
    cached, snapshots = f"datasets--{hub.repo.replace('/', '--')}", [data / hub.repo]
    in_cache_of = [part for part in data.resolve().parts if part.startswith("datasets--")]
    repositories = [data / cached, data / "hub" / cached]
    if in_cache_of in ([], [cached]):
        snapshots.append(data)
        repositories.append(data)
    for repository in repositories:
        if (main := repository / "refs" / "main").is_file():
            snapshots.append(repository / "snapshots" / main.read_text("utf-8").strip())
        snapshots += sorted(repository.glob("snapshots/*"))
    candidates = ([snapshot / name for name in hub.files(split)] for snapshot in snapshots)
    return next((files for files in candidates if all(file.is_file() for file in files)), [])


def read(files: Sequence[Path], hub: HubParquet | None) -> Records:
    """Returns the records, with the names and numbers that the official files give the classes."""
    records = read_parquet(files)
    if hub is None or records.labels is None:
        return records
    names = [hub.class_names.get(name, name) for name in records.classes]
    official = sorted(names) if hub.sort_classes and not all(map(str.isdecimal, names)) else names
    labels = np.array([official.index(name) for name in names])[records.labels]
    return dataclasses.replace(records, labels=labels, classes=official, aliases=hub.class_names)
