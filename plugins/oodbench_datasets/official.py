"""Data sets in their official files, read through torchvision and downloaded from the addresses that it has."""

import gzip
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import oodbench


@dataclass(frozen=True)
class Remote:
    """One official file."""

    path: str  # below the set's folder
    mirrors: Sequence[str]
    md5: str


@dataclass(frozen=True)
class Torchvision(oodbench.Dataset):
    """A data set that torchvision has a class for, and holds in memory."""

    name: str = ""  # of the class in torchvision.datasets
    megabytes: float | Mapping[str, float] = 0  # of one archive for all splits, or of one for each
    marker: str = ""  # exists below the root once the split is there; "{split}" is filled in
    archives: Mapping[str, str] = field(default_factory=dict)  # each with the subfolder that it unpacks into
    options: Mapping[str, Any] = field(default_factory=dict)

    def archive(self, split: str) -> oodbench.Archive | None:
        if not isinstance(self.megabytes, Mapping):
            return oodbench.Archive("all", self.megabytes)
        return oodbench.Archive(split, self.megabytes[split]) if split in self.megabytes else None

    def places(self, data: Path) -> Sequence[Path]:
        """The data folder itself may be a torchvision root."""
        return [data]

    def packed(self, folder: Path, split: str) -> Mapping[Path, str]:
        files = {folder / name: subfolder for name, subfolder in self.archives.items()}
        return files if all(file.is_file() for file in files) else {}

    def download(self, folder: Path, split: str) -> None:
        remotes = self.remotes(split)
        if not remotes:
            self._load(folder, split, download=True)
        for remote in remotes:
            file = oodbench.download(remote.mirrors, folder / remote.path, md5=remote.md5)
            if remote.path in self.archives:
                oodbench.unpack(file, folder / self.archives[remote.path])
                file.unlink()

    def remotes(self, split: str) -> list[Remote]:
        """Returns the files to download. Each of torchvision's classes keeps their addresses under other names."""
        from torchvision import datasets

        cls = getattr(datasets, self.name)
        if issubclass(cls, datasets.MNIST):
            return [
                Remote(f"{self.name}/raw/{name}", [mirror + name for mirror in cls.mirrors], md5)
                for name, md5 in cls.resources
            ]
        if issubclass(cls, datasets.SVHN):
            url, name, md5 = cls.split_list[split]
            return [Remote(name, [url], md5)]
        if issubclass(cls, datasets.Places365):
            files = [cls._DEVKIT_META["standard"], cls._IMAGES_META[split, self.options.get("small", False)]]
            return [Remote(name, [cls._BASE_URL + name], md5) for name, md5 in files]
        if issubclass(cls, datasets.DTD | datasets.Food101):
            return [Remote(next(iter(self.archives)), [cls._URL], cls._MD5)]
        if issubclass(cls, datasets.CIFAR10 | datasets.STL10):
            return [Remote(cls.filename, [cls.url], cls.tgz_md5)]
        return []  # another plugin's set, which torchvision then downloads itself

    def open(self, folder: Path, split: str) -> oodbench.Records | None:
        if not (folder / self.marker.format(split=split)).exists():
            return None
        try:
            return self.records(self._load(folder, split, download=False))
        except RuntimeError as error:
            raise oodbench.InputError(f"the files in {folder} are incomplete or damaged ({error}).") from error

    def records(self, loaded: Any) -> oodbench.Records:
        """Returns the records of a set that torchvision holds in memory."""
        labels = loaded.targets if hasattr(loaded, "targets") else loaded.labels
        return oodbench.Records(loaded.data, labels=labels, classes=getattr(loaded, "classes", ()))

    def _load(self, folder: Path, split: str, download: bool) -> Any:
        from torchvision import datasets

        cls = getattr(datasets, self.name)
        which = {"train": split == "train"} if issubclass(cls, datasets.CIFAR10 | datasets.MNIST) else {"split": split}
        return cls(folder, download=download, **which, **self.options)


class ImageFiles(Torchvision):
    """The sets that unpack to one file for each image."""

    def records(self, loaded: Any) -> oodbench.Records:
        pairs = loaded.imgs if hasattr(loaded, "imgs") else zip(loaded._image_files, loaded._labels, strict=True)
        files, labels = zip(*pairs, strict=True)
        return oodbench.Records([Path(file) for file in files], labels=labels, classes=loaded.classes)


class Idx(Torchvision):
    """MNIST's format. Read here, because torchvision cannot read the gzipped files from a read-only folder."""

    def places(self, data: Path) -> Sequence[Path]:
        """Not the data folder itself: MNIST's and Fashion-MNIST's files have the same names."""
        return [data / self.name / "raw"]

    def open(self, folder: Path, split: str) -> oodbench.Records | None:
        from torchvision import datasets

        stem = "train" if split == "train" else "t10k"
        images = self._find(folder, f"{stem}-images?idx3-ubyte*")
        labels = self._find(folder, f"{stem}-labels?idx1-ubyte*")
        if not (images and labels):
            return None
        classes = [name.partition(" - ")[0] for name in getattr(datasets, self.name).classes]
        return oodbench.Records(_read_idx(images), None, _read_idx(labels), classes, [images, labels])

    def _find(self, folder: Path, pattern: str) -> Path | None:
        files = [*sorted(folder.glob(pattern)), *sorted((folder / self.name / "raw").glob(pattern))]
        return files[0] if files else None


def _read_idx(file: Path) -> np.ndarray:
    """Reads an idx file: three bytes for the type, one for the number of axes, four for each axis, and the values."""
    raw = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    if len(raw) < 4 or raw[:3] != b"\0\0\x08":
        raise ValueError(f"{file} is not an idx file of bytes")
    axes = raw[3]
    shape = np.frombuffer(raw, ">u4", count=axes, offset=4)
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * axes).reshape(shape)
