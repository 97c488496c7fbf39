"""The places where a split of a named data set may lie, and the routes by which it can be downloaded."""

import dataclasses
import functools
import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodbench.contract.dataset import Archive, Dataset, HubParquet, Records
from oodbench.data.sources.downloading import download
from oodbench.data.sources.parquet_files import read_parquet
from oodbench.data.sources.unpacking import unpack
from oodbench.errors import InputError
from oodbench.files.atomic import atomic, cache_dir


@dataclass(frozen=True)
class Route:
    """One way to download a split."""

    host: str
    archive: Archive
    download: Callable[[], None]


@dataclass(frozen=True)
class NamedSplit:
    """One split of a named data set, such as `test` of `cifar10`."""

    name: str
    split: str
    dataset: Dataset
    data: Path  # the data folder, which may be read-only

    def read(self) -> Records | None:
        """Returns the copy in the data folder, or else an earlier download. Uses no network."""
        # A downloaded Parquet copy stays in use even when another split has since come in an official archive.
        return self._in_data_folder() or self._downloaded_parquet() or self._unpacked_archive()

    def routes(self) -> list[Route]:
        """Returns the ways to download it, in the order in which they are tried."""
        routes = []
        archive = self.dataset.archive(self.split)
        if archive:
            routes.append(Route("its official host", archive, functools.partial(self._download_official, archive)))
        hub = self.dataset.parquet
        if hub and self.split in hub.megabytes:
            parquet = Archive("parquet", hub.megabytes[self.split])
            route = Route("Hugging Face", parquet, functools.partial(self._download_parquet, hub))
            routes.insert(0 if hub.first else len(routes), route)
        return routes

    def by_hand(self) -> str:
        """Returns a sentence that tells the user how to supply a copy."""
        official = f"{self.dataset.by_hand}, or " if self.dataset.by_hand else ""
        return (
            f"Put {official}Hugging Face files named {self.split}-*.parquet, in {self._own_folder} "
            "(--data or OODBENCH_DATA sets the parent folder)."
        )

    def own_parquet_files(self) -> list[Path]:
        """Returns the split's Parquet files in the set's own folder, or in one of its subfolders."""
        stem = glob.escape(self.split)
        patterns = [f"{stem}-*.parquet", f"{stem}.parquet"]
        hub = self.dataset.parquet
        if hub:  # before other subfolders, which may hold other forms of the set, such as SVHN's full numbers
            hub_stem = glob.escape(hub.split_names.get(self.split, self.split))
            patterns.append(f"{hub.folder}/{hub_stem}-*.parquet")
        for pattern in [*patterns, f"*/{stem}-*.parquet"]:
            files = sorted(self._own_folder.glob(pattern))
            folders = sorted({file.parent.name for file in files})
            if len(folders) > 1:
                raise InputError(
                    f"{self._own_folder} has '{self.split}' in {' and '.join(folders)}. Name one of those as `path`."
                )
            if files:
                return files
        return []

    @property
    def _own_folder(self) -> Path:
        return self.data / self.name

    @property
    def _downloads(self) -> Path:
        return cache_dir() / "downloads" / self.name

    def _in_data_folder(self) -> Records | None:
        """The set's own folder comes before the places that other tools fill."""
        records = self._read_parquet(self.own_parquet_files()) or self.dataset.open(self._own_folder, self.split)
        if not records and self.dataset.parquet:
            records = self._read_parquet(_in_snapshot(self.data, self.split, self.dataset.parquet))
        for place in self.dataset.places(self.data):
            records = records or self.dataset.open(place, self.split)
        return records

    def _downloaded_parquet(self) -> Records | None:
        names = self.dataset.parquet.files(self.split) if self.dataset.parquet else []
        files = [self._downloads / "parquet" / name for name in names]
        if not all(file.is_file() for file in files):
            return None
        try:
            return self._read_parquet(files)
        except (OSError, ValueError) as error:
            raise _damaged(files[0].parent) from error

    def _unpacked_archive(self) -> Records | None:
        """Returns the official files in the cache: downloaded, or unpacked from archives in the data folder."""
        archive = self.dataset.archive(self.split)
        if not archive:
            return None
        folder = self._downloads / archive.name
        if not folder.is_dir():
            self._unpack_local_archives(folder)
        if not folder.is_dir():
            return None
        records = self.dataset.open(folder, self.split)
        if not records:
            raise _damaged(folder)
        return records

    def _unpack_local_archives(self, folder: Path) -> None:
        for place in [self._own_folder, *self.dataset.places(self.data)]:
            archives = self.dataset.packed(place, self.split)
            if archives:
                with atomic(folder) as partial:
                    for file, subfolder in archives.items():
                        unpack(file, partial / subfolder)
                return

    def _read_parquet(self, files: Sequence[Path]) -> Records | None:
        if not files:
            return None
        records = read_parquet(files)
        hub = self.dataset.parquet
        return _with_official_classes(records, hub) if hub and records.labels is not None else records

    def _download_official(self, archive: Archive) -> None:
        with atomic(self._downloads / archive.name) as folder:
            folder.mkdir()
            self.dataset.download(folder, self.split)
            if self.dataset.open(folder, self.split) is None:
                raise OSError("the files are incomplete")

    def _download_parquet(self, hub: HubParquet) -> None:
        for name in hub.files(self.split):
            target = self._downloads / "parquet" / name
            download(f"hf://datasets/{hub.repo}/{name}", target, check=lambda file: read_parquet([file]))


def _in_snapshot(data: Path, split: str, hub: HubParquet) -> list[Path]:
    """Returns the split's files, if `data` is a snapshot of the repository or a Hugging Face cache that holds one."""
    from huggingface_hub import try_to_load_from_cache

    names = hub.files(split)
    candidates = [[data / hub.repo / name for name in names]]
    if not _lies_in_another_repository(data, hub):
        candidates.append([data / name for name in names])
    for cache in (data, data / "hub", data.parent):  # the last, if `data` is the repository's own folder in a cache
        cached = [try_to_load_from_cache(hub.repo, name, cache_dir=cache, repo_type="dataset") for name in names]
        candidates.append([Path(file) for file in cached if isinstance(file, str)])
    for files in candidates:
        if len(files) == len(names) and all(file.is_file() for file in files):
            return files
    return []


def _lies_in_another_repository(folder: Path, hub: HubParquet) -> bool:
    """Repositories use the same file names, but a folder in Hugging Face's cache says whose it is."""
    own = f"datasets--{hub.repo.replace('/', '--')}"
    return any(name.startswith("datasets--") and name != own for name in folder.resolve().parts)


def _with_official_classes(records: Records, hub: HubParquet) -> Records:
    """Gives the classes the names and numbers that they have in the official files."""
    names = [hub.class_names.get(name, name) for name in records.classes]
    needs_sorting = hub.sort_classes and not all(map(str.isdecimal, names))
    official = sorted(names) if needs_sorting else names
    official_label = np.array([official.index(name) for name in names])
    labels = official_label[records.labels]
    return dataclasses.replace(records, labels=labels, classes=official, aliases=hub.class_names)


def _damaged(cached: Path) -> InputError:
    return InputError(f"{cached} is damaged. Delete it, and it will be fetched again.")
