"""The classes that a data set plugin implements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Records:
    """The samples of one source, not yet decoded.

    Attributes:
        items: Anything with a length and an index. For images, an item is a path, encoded bytes, a PIL image, or an H×W
            or H×W×C array; for sequences, a string. Items are read in ascending order, and only those that a protocol
            selects.
        ids: A name for each item. By default, its position.
        labels: Integers that index `classes`.
        classes: The names of the classes. By default, the labels as text.
        files: The files that hold the items. If given, they are hashed in place of each item.
        skipped: The names of things that were found and are not samples.
        aliases: Other spellings of classes, each with its name in `classes`.

    Example:
        >>> records = oodbench.Records(["ACGT", "TTGA"], labels=[0, 1], classes=["yeast", "fly"])
    """

    items: Any
    ids: Sequence[str] | None = None
    labels: Any = None
    classes: Sequence[str] = ()
    files: Sequence[Path] = ()
    skipped: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Archive:
    """One download, as `Dataset.archive` announces it.

    Attributes:
        name: The same for all the splits that come in one download.
        megabytes: Its size.

    Example:
        >>> archive = oodbench.Archive("train-and-test", megabytes=170)
    """

    name: str
    megabytes: float


@dataclass(frozen=True)
class HubParquet:
    """A data set's Parquet files on the Hugging Face hub, and how they differ from its official files.

    Attributes:
        repo: The data set's name on the hub.
        folder: Where its files lie within that.
        megabytes: The size of each split that is there.
        shards: The number of files, for the splits that have several.
        split_names: The hub's name for a split, where it differs.
        class_names: The official name for a class that the hub misspells.
        sort_classes: Whether the official numbers follow the sorted names, where the hub's do not.
        first: Whether the hub is tried before the official host.

    Example:
        >>> oodbench.HubParquet("uoft-cs/cifar10", "plain_text", {"train": 120, "test": 24}).files("test")
        ['plain_text/test-00000-of-00001.parquet']
    """

    repo: str
    folder: str
    megabytes: Mapping[str, float]
    shards: Mapping[str, int] = field(default_factory=dict)
    split_names: Mapping[str, str] = field(default_factory=dict)
    class_names: Mapping[str, str] = field(default_factory=dict)
    sort_classes: bool = False
    first: bool = True

    def files(self, split: str) -> list[str]:
        """Returns the paths of the split's files within the repository."""
        if split not in self.megabytes:
            return []
        stem = self.split_names.get(split, split)
        count = self.shards.get(split, 1)
        return [f"{self.folder}/{stem}-{shard:05}-of-{count:05}.parquet" for shard in range(count)]


@dataclass(frozen=True)
class Dataset:
    """A named data set, for the hook `oodbench_datasets`. A copy in Hugging Face's Parquet layout needs no method.

    Attributes:
        credit: Who made it, for the leaderboard.
        sizes: The official number of samples in each split. A copy with fewer is marked as partial.
        by_hand: Which files make up a local copy, and where to get them.
        parquet: Where the Hugging Face hub has it.

    Example:
        >>> class Photos(oodbench.Dataset):
        ...     def open(self, folder, split):
        ...         files = sorted((folder / split).glob("*.png"))
        ...         return oodbench.Records(files) if files else None
        >>> photos = Photos(sizes={"train": 800, "test": 200})
    """

    credit: str = ""
    sizes: Mapping[str, int] = field(default_factory=dict)
    by_hand: str = ""
    parquet: HubParquet | None = field(default=None, kw_only=True)

    def open(self, folder: Path, split: str) -> Records | None:
        """Returns the split as found in `folder`, which may be read-only or missing; None if it is not there."""
        return None

    def places(self, data: Path) -> Sequence[Path]:
        """Where else `open` and `packed` should look, besides the set's own folder within the data folder."""
        return ()

    def archive(self, split: str) -> Archive | None:
        """Returns what `download` would get; None if the set cannot be downloaded."""
        return None

    def download(self, folder: Path, split: str) -> None:
        """Fills the empty `folder` so that `open` finds the split. Use `oodbench.download` for each file."""
        raise NotImplementedError

    def generate(self, folder: Path, count: int, seed: int) -> None:
        """Serves a table's `generator`: fills the empty `folder` with `count` synthetic images and their table."""
        raise NotImplementedError

    def packed(self, folder: Path, split: str) -> Mapping[Path, str]:
        """Official tar or zip files in `folder`, each with the subfolder that `open` expects it unpacked to."""
        return {}
