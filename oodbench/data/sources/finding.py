"""Finds a source on disk, or says what would have to be downloaded."""

import functools
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from oodbench import progress
from oodbench.cache import entries, keys
from oodbench.cache.digests import digest
from oodbench.contract.dataset import Archive, Dataset, HubParquet, Records
from oodbench.data.sources import containers, files, hub_parquet
from oodbench.data.sources.downloading import WrongChecksum, address, download
from oodbench.data.sources.tables import TABLE_SUFFIXES
from oodbench.data.sources.unpacking import unpack
from oodbench.errors import InputError, describe, is_full_disk, suggest
from oodbench.files.atomic import atomic, cache_dir
from oodbench.protocol import file_kinds
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Source


class Missing(InputError):
    """The source is not on this machine. An optional one is then left out."""


@dataclass(frozen=True)
class Route:
    """One way to download a split."""

    host: str
    archive: Archive
    download: Callable[[], None]


@dataclass(frozen=True)
class Sources:
    data: Path
    offline: bool
    datasets: Mapping[str, Callable[[], Dataset]]
    formats: Mapping[str, Callable[[], Callable[[Path], Records]]]

    def dataset(self, source: Source) -> Dataset:
        if source.dataset and source.dataset in self.datasets:
            dataset = self.datasets[source.dataset]()
            if dataset.sizes and source.split not in dataset.sizes and not self._parquet(source, dataset):
                raise InputError(
                    f"{source.dataset} has no split '{source.split}'. {suggest(source.split, dataset.sizes)}"
                )
            return dataset
        if source.dataset and not (self.data / source.dataset).is_dir():
            raise InputError(f"unknown dataset '{source.dataset}'. {suggest(source.dataset, self.datasets)}")
        return Dataset()

    def find(self, source: Source) -> Records | Archive:
        """Returns the records if they are here, or the archive that `download` would get. Uses no network."""
        try:
            found = self._dataset(source) if source.dataset else self._path(source)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{source.label} cannot be read: {describe(error)}") from error
        if isinstance(found, Records) and found.labels is not None and len(found.labels) != len(found.items):
            raise InputError(f"{source.label} has {len(found.items)} samples and {len(found.labels)} labels.")
        return found

    def download(self, source: Source) -> Records:
        """Returns the records, downloaded by the first route that works if they are not here."""
        found = self.find(source)
        if isinstance(found, Records):
            return found
        faults: list[str] = []
        for route in self._routes(source):
            if faults:
                progress.say(f"  That failed: {faults[-1]}")
            progress.say(f"Downloading {source.label} from {route.host} ({route.archive.megabytes:,.0f} MB)")
            try:
                route.download()
            except Exception as error:
                faults.append(describe(error))
                if isinstance(error, WrongChecksum) or is_full_disk(error):
                    break
            else:
                return self.download(source)
        raise Missing(f"the download of {source.label} failed ({'; '.join(faults)}). {self._by_hand(source)}")

    def file(self, path: Path, url: str) -> Path:
        """Returns `path` if it exists, and otherwise the cached download of `url`."""
        if (found := self.local_file(path, url)).exists():
            return found
        by_hand = f"Save {address(url)} as {path}."
        if self.offline:
            raise Missing(f"{path} does not exist, and downloads are off (--offline). {by_hand}")
        progress.say(f"Downloading {address(url)}")
        try:
            return download(url, found)
        except (InputError, OSError) as error:
            raise Missing(f"the download of {path.name} failed ({describe(error)}). {by_hand}") from error

    def local_file(self, path: Path, url: str) -> Path:
        """Where `file` has this file, or will put it."""
        return path if path.exists() else cache_dir() / "downloads" / "files" / digest(url)[:16] / path.name

    def generate(self, name: str, count: int, seed: int) -> Path:
        """Returns the folder that a generator of synthetic parts fills."""
        if name not in self.datasets:
            raise InputError(f"unknown generator '{name}'. {suggest(name, self.datasets)}")
        dataset = self.datasets[name]()
        if type(dataset).generate is Dataset.generate:
            raise InputError(f"the data set '{name}' is not a generator.")
        key = keys.generated(dataset, count, seed)
        return entries.folder("generated", key, lambda folder: dataset.generate(folder, count, seed))

    def _parquet(self, source: Source, dataset: Dataset) -> list[Path]:
        return hub_parquet.find(self.data, str(source.dataset), str(source.split), dataset.parquet)

    def _dataset(self, source: Source) -> Records | Archive:
        dataset = self.dataset(source)
        if records := self._local(source, dataset) or self._cached(source, dataset):
            return records
        if not (routes := self._routes(source)):
            why = "it cannot be downloaded"
        elif not source.download:
            why = "downloads are off"
        elif self.offline:
            why = "downloads are off (--offline)"
        else:
            return routes[0].archive
        raise Missing(f"there is no local copy of {source.label}, and {why}. {self._by_hand(source)}")

    def _places(self, source: Source, dataset: Dataset) -> list[Path]:
        return [self.data / str(source.dataset), *dataset.places(self.data)]

    def _local(self, source: Source, dataset: Dataset) -> Records | None:
        """Returns the copy in the data folder. The set's own folder comes before those that other tools fill."""
        split, (own, *others) = str(source.split), self._places(source, dataset)
        if shards := self._parquet(source, dataset):
            return hub_parquet.read(shards, dataset.parquet)
        if records := dataset.open(own, split):
            return records
        if dataset.parquet and (shards := hub_parquet.find_snapshot(self.data, split, dataset.parquet)):
            return hub_parquet.read(shards, dataset.parquet)
        return next(filter(None, (dataset.open(place, split) for place in others)), None)

    def _cached(self, source: Source, dataset: Dataset) -> Records | None:
        """Returns an earlier download, or the data folder's official archives once they are unpacked into the cache."""
        split = str(source.split)
        if dataset.parquet:  # first, so that a split stays the same when another one has come by the official route
            shards = [self._downloads(source) / "parquet" / name for name in dataset.parquet.files(split)]
            if shards and all(file.is_file() for file in shards):
                try:
                    return hub_parquet.read(shards, dataset.parquet)
                except (OSError, ValueError) as error:
                    raise _damaged(shards[0].parent) from error
        if not (archive := dataset.archive(split)):
            return None
        cached = self._downloaded(source, archive)
        packed = (dataset.packed(place, split) for place in self._places(source, dataset))
        if not cached.is_dir() and (archives := next(filter(None, packed), None)):
            with atomic(cached) as folder:
                for file, subfolder in archives.items():
                    unpack(file, folder / subfolder)
        if not cached.is_dir():
            return None
        if records := dataset.open(cached, split):
            return records
        raise _damaged(cached)

    def _routes(self, source: Source) -> list[Route]:
        """Returns the ways to download it, in the order in which they are tried."""
        dataset, split, routes = self.dataset(source), str(source.split), []
        if archive := dataset.archive(split):
            routes.append(Route("its official host", archive, functools.partial(self._get_official, source, archive)))
        if (hub := dataset.parquet) and split in hub.megabytes:
            archive = Archive("parquet", hub.megabytes[split])
            route = Route("Hugging Face", archive, functools.partial(self._get_parquet, source, hub))
            routes.insert(0 if hub.first else len(routes), route)
        return routes

    def _get_official(self, source: Source, archive: Archive) -> None:
        dataset, split = self.dataset(source), str(source.split)
        with atomic(self._downloaded(source, archive)) as folder:
            folder.mkdir()
            dataset.download(folder, split)
            if dataset.open(folder, split) is None:
                raise OSError("the files are incomplete")

    def _get_parquet(self, source: Source, hub: HubParquet) -> None:
        for name in hub.files(str(source.split)):
            target = self._downloads(source) / "parquet" / name
            download(f"hf://datasets/{hub.repo}/{name}", target, check=lambda file: containers.read_parquet([file]))

    def _downloads(self, source: Source) -> Path:
        return cache_dir() / "downloads" / str(source.dataset)

    def _downloaded(self, source: Source, archive: Archive) -> Path:
        return self._downloads(source) / archive.name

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
                return files.read_image_list(path, root, source.encoding)
            case suffix if suffix in TABLE_SUFFIXES:
                return files.read_image_table(path, root, source.encoding)
        file_kinds.refuse(path)
        kinds = ", ".join([".csv", ".npz", ".parquet", ".tsv", ".txt", ".xlsx", *self.formats])
        raise InputError(f"{path} should be a folder or one of: {kinds}.")


def _damaged(cached: Path) -> InputError:
    return InputError(f"{cached} is damaged. Delete it, and it will be fetched again.")
