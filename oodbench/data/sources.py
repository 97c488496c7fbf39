"""Finds a source on disk, or says what would have to be downloaded."""

import glob
import shutil
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from oodbench import progress
from oodbench.contract.dataset import Archive, Dataset, Records
from oodbench.data import containers, files
from oodbench.errors import InputError, describe, suggest
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Source
from oodbench.store import cache
from oodbench.store.files import atomic, cache_dir
from oodbench.store.keys import code_digest, digest


class Missing(InputError):
    """The source is not on this machine. An optional one is then left out."""


@dataclass(frozen=True)
class Sources:
    data: Path
    offline: bool
    datasets: Mapping[str, Callable[[], Dataset]]
    formats: Mapping[str, Callable[[], Callable[[Path], Records]]]

    def dataset(self, source: Source) -> Dataset:
        if source.dataset and source.dataset in self.datasets:
            dataset = self.datasets[source.dataset]()
            if dataset.sizes and source.split not in dataset.sizes and not self._parquet(source):
                raise InputError(
                    f"{source.dataset} has no split '{source.split}'. {suggest(source.split, dataset.sizes)}"
                )
            return dataset
        if source.dataset and not (self.data / source.dataset).is_dir():
            raise InputError(f"unknown dataset '{source.dataset}'. {suggest(source.dataset, self.datasets)}")
        return Dataset()

    def find(self, source: Source) -> Records | Archive:
        """The records if they are here, or the archive that `download` would get. Uses no network."""
        try:
            found = self._dataset(source) if source.dataset else self._path(source)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{source.label} cannot be read: {describe(error)}") from error
        if isinstance(found, Records) and found.labels is not None and len(found.labels) != len(found.items):
            raise InputError(f"{source.label} has {len(found.items)} samples and {len(found.labels)} labels.")
        return found

    def download(self, source: Source) -> Records:
        found = self.find(source)
        if isinstance(found, Records):
            return found
        dataset, split = self.dataset(source), str(source.split)
        progress.say(f"Downloading {source.label} ({found.megabytes:,.0f} MB)")
        try:
            with atomic(self._downloaded(source, found)) as folder:
                folder.mkdir()
                dataset.download(folder, split)
                if dataset.open(folder, split) is None:
                    raise OSError("the files are incomplete")
        except Exception as error:
            raise Missing(
                f"the download of {source.label} failed ({describe(error)}). {self._by_hand(source)}"
            ) from error
        return self.download(source)

    def generate(self, name: str, count: int, seed: int) -> Path:
        """The folder that a generator of synthetic parts fills."""
        if name not in self.datasets:
            raise InputError(f"unknown generator '{name}'. {suggest(name, self.datasets)}")
        dataset = self.datasets[name]()
        if type(dataset).generate is Dataset.generate:
            raise InputError(f"the data set '{name}' is not a generator.")
        key = digest(code_digest(type(dataset)), repr(dataset), count, seed)
        return cache.folder("generated", key, lambda folder: dataset.generate(folder, count, seed))

    def _parquet(self, source: Source) -> list[Path]:
        folder, split = self.data / str(source.dataset), glob.escape(str(source.split))
        patterns = (f"{split}-*.parquet", f"{split}.parquet", f"*/{split}-*.parquet")
        return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])

    def _dataset(self, source: Source) -> Records | Archive:
        dataset, local, split = self.dataset(source), self.data / str(source.dataset), str(source.split)
        if shards := self._parquet(source):
            return containers.read_parquet(shards)
        if records := dataset.open(local, split):
            return records
        if archive := dataset.archive(split):
            cached = self._downloaded(source, archive)
            if not cached.is_dir() and (packed := dataset.packed(local, split)):
                with atomic(cached) as folder:
                    for file, subfolder in packed.items():
                        _unpack(file, folder / subfolder)
            if cached.is_dir():
                if records := dataset.open(cached, split):
                    return records
                raise InputError(f"{cached} is damaged. Delete it, and it will be fetched again.")
            if source.download and not self.offline:
                return archive
        why = "it cannot be downloaded" if not archive else "downloads are off" + " (--offline)" * source.download
        raise Missing(f"there is no local copy of {source.label}, and {why}. {self._by_hand(source)}")

    def _downloaded(self, source: Source, archive: Archive) -> Path:
        return cache_dir() / "downloads" / str(source.dataset) / archive.name

    def _by_hand(self, source: Source) -> str:
        official = f"{text}, or " if (text := self.dataset(source).by_hand) else ""
        return (
            f"Put {official}Hugging Face files named {source.split}-*.parquet, in {self.data / str(source.dataset)} "
            "(--data or OODBENCH_DATA sets the parent folder)."
        )

    def _path(self, source: Source) -> Records:
        path = locate(source.path or "", self.data)
        if not path.exists():
            raise Missing(f"{path} does not exist.")
        members = sorted(file for file in path.iterdir() if file.name[0] != ".") if path.is_dir() else [path]
        suffixes = {file.suffix.lower() for file in members}
        if shards := [file for file in members if file.suffix.lower() == ".parquet"]:
            return containers.read_parquet(shards)
        if known := sorted(suffixes & set(self.formats)):
            return self.formats[known[0]]()(path)
        if path.is_dir():
            return files.read_folder(path)
        root = locate(source.root, self.data) if source.root else path.parent
        match path.suffix.lower():
            case ".npz":
                return containers.read_npz(path)
            case ".txt":
                return files.read_image_list(path, root)
            case ".csv" | ".tsv" | ".xlsx":
                return files.read_image_table(path, root)
        kinds = ", ".join([".csv", ".npz", ".parquet", ".tsv", ".txt", ".xlsx", *self.formats])
        raise InputError(f"{path} should be a folder or one of: {kinds}.")


def _unpack(file: Path, folder: Path) -> None:
    if file.suffix == ".zip":
        shutil.unpack_archive(file, folder)
    else:
        shutil.unpack_archive(file, folder, filter="data")
