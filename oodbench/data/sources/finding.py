"""Finds a source on disk, or says what would have to be downloaded."""

import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from oodbench import progress
from oodbench.cache import entries, keys
from oodbench.cache.digests import digest
from oodbench.contract.dataset import Archive, Dataset, Records
from oodbench.contract.kinds import SampleKind
from oodbench.data.sources.downloading import WrongChecksum, address, download
from oodbench.data.sources.named_sets import NamedSplit
from oodbench.data.sources.own_files import Formats, read_path
from oodbench.errors import InputError, describe, is_full_disk, suggest
from oodbench.files.atomic import cache_dir
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Source


class MissingSource(InputError):
    """The source is not on this machine. An optional one is then left out."""


@dataclass(frozen=True)
class Sources:
    """Finds and downloads the sources that a protocol names."""

    data: Path  # the data folder
    offline: bool
    datasets: Mapping[str, Callable[[], Dataset]]  # for a name, what loads a plugin's data set
    formats: Formats
    kind: SampleKind | None = None  # of the samples. It may read a `path` itself

    def dataset(self, source: Source) -> Dataset:
        """Returns the source's named set; a blank one for a `path`, or for a folder that no plugin knows."""
        return self._named_split(source).dataset if source.dataset else Dataset()

    def find(self, source: Source) -> Records | Archive:
        """Returns the records if they are here, or the archive that `download` would get. Uses no network."""
        try:
            found = self._find_named(source) if source.dataset else self._find_path(source)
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
        named = self._named_split(source)
        faults: list[str] = []
        for route in named.routes():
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
        raise MissingSource(f"the download of {source.label} failed ({'; '.join(faults)}). {named.by_hand()}")

    def file(self, path: Path, url: str) -> Path:
        """Returns `path` if it exists, and otherwise the cached download of `url`."""
        found = self.local_file(path, url)
        if found.exists():
            return found
        by_hand = f"Save {address(url)} as {path}."
        if self.offline:
            raise MissingSource(f"{path} does not exist, and downloads are off (--offline). {by_hand}")
        progress.say(f"Downloading {address(url)}")
        try:
            return download(url, found)
        except (InputError, OSError) as error:
            raise MissingSource(f"the download of {path.name} failed ({describe(error)}). {by_hand}") from error

    def local_file(self, path: Path, url: str) -> Path:
        """Returns `path` if it exists, and otherwise the place in the cache for the download of `url`."""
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

    def _named_split(self, source: Source) -> NamedSplit:
        """Refuses a name or a split that neither a plugin nor the data folder has."""
        name = str(source.dataset)
        split = str(source.split)
        if name not in self.datasets and not (self.data / name).is_dir():
            raise InputError(f"unknown dataset '{name}'. {suggest(name, self.datasets)}")
        dataset = self.datasets[name]() if name in self.datasets else Dataset()
        named = NamedSplit(name, split, dataset, self.data)
        if dataset.sizes and split not in dataset.sizes and not named.own_parquet_files():
            raise InputError(f"{name} has no split '{split}'. {suggest(split, dataset.sizes)}")
        return named

    def _find_named(self, source: Source) -> Records | Archive:
        named = self._named_split(source)
        records = named.read()
        if records:
            return records
        routes = named.routes()
        if not routes:
            why = "it cannot be downloaded"
        elif not source.download:
            why = "downloads are off"
        elif self.offline:
            why = "downloads are off (--offline)"
        else:
            return routes[0].archive
        raise MissingSource(f"there is no local copy of {source.label}, and {why}. {named.by_hand()}")

    def _find_path(self, source: Source) -> Records:
        path = locate(source.path or "", self.data)
        if not path.exists():
            raise MissingSource(f"{path} does not exist.")
        root = locate(source.root, self.data) if source.root else path.parent
        records = self.kind.read(path, source.encoding) if self.kind else None
        return records or read_path(path, root, source.encoding, self.formats)
