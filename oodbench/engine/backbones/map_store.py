"""Feature maps that have been computed, so that later folds, seeds and detectors need no pass of their own."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from oodbench.cache.digests import digest
from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.files.atomic import cache_dir

SPARE_BYTES = 4_000_000_000  # of the disk, which kept maps leave free


@dataclass(frozen=True)
class _Place:
    offset: int
    shape: torch.Size
    stride: tuple[int, ...]
    seconds: float


class MapStore:
    """Float32 maps by sample and layer. They lie in a file without a name, which ends with the process.

    It takes at most `limit` bytes, and never more than half of the free disk space.
    """

    def __init__(self, limit: int) -> None:
        self._places: dict[tuple[int, str], _Place] = {}
        self._file: IO[bytes] | None = None
        self._size = 0
        self._limit = limit

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """Another process starts with an empty store."""
        return MapStore, (self._limit,)

    def add(self, key: tuple[int, str], maps: Tensor, seconds: float) -> None:
        """Keeps the maps, if there is room, with the time that a pass up to their layer took."""
        if self._file is None:
            cache_dir().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115
            self._limit = min(self._limit, shutil.disk_usage(cache_dir()).free // 2)
        if key in self._places or self._size + maps.nbytes > self._limit:
            return
        dense = maps.to("cpu", copy=True)  # written as it lies in memory, so that it comes back in the same layout
        self._file.seek(self._size)
        self._file.write(dense.as_strided([dense.numel()], [1]).numpy().data)
        self._places[key] = _Place(self._size, dense.shape, dense.stride(), seconds)
        self._size += maps.nbytes

    def read(self, key: tuple[int, str]) -> tuple[Tensor, float] | None:
        """Returns the maps and the seconds that were added, if any were."""
        place = self._places.get(key)
        if place is None or self._file is None:
            return None
        values = torch.empty(place.shape.numel())
        self._file.seek(place.offset)
        self._file.readinto(values.numpy().data)  # type: ignore[attr-defined]
        return values.as_strided(place.shape, place.stride), place.seconds


@dataclass(frozen=True)
class KeptMaps:
    """Takes the place of a `MapStore`, with a file for each sample and layer that later runs find again."""

    folder: Path

    def add(self, key: tuple[int, str], maps: Tensor, seconds: float) -> None:
        """Keeps the maps, if there is room, with the time that a pass up to their layer took."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.folder).free > SPARE_BYTES:
            order = sorted(range(maps.ndim), key=maps.stride, reverse=True)  # of the axes in memory
            arrays = {"maps": maps.permute(order).contiguous().cpu().numpy()}
            write_arrays(self.folder / digest(key), arrays, {"seconds": seconds, "order": order})

    def read(self, key: tuple[int, str]) -> tuple[Tensor, float] | None:
        """Returns the maps and the seconds that were added, unless their file is missing or damaged."""
        stored = read_arrays(self.folder / digest(key), "pt")
        if stored is None:
            return None
        arrays, info = stored
        return arrays["maps"].permute(torch.tensor(info["order"]).argsort().tolist()), info["seconds"]
