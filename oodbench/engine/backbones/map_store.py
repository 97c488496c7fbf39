"""Feature maps that have been computed, so that later folds, seeds and detectors need no pass of their own."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from oodbench.cache.digests import digest
from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.files.atomic import cache_dir, locked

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
        self.is_full = False

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """Another process starts with an empty store."""
        return MapStore, (self._limit,)

    def __contains__(self, key: tuple[int, str]) -> bool:
        return key in self._places

    def claim(self) -> AbstractContextManager[None]:
        """No other process adds to this store, so there is no one to wait for."""
        return nullcontext()

    def add(self, key: tuple[int, str], maps: Tensor, seconds: float) -> None:
        """Keeps the maps, if there is room, with the time that a pass up to their layer took."""
        if self._file is None:
            cache_dir().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115
            self._limit = min(self._limit, shutil.disk_usage(cache_dir()).free // 2)
        self.is_full |= self._size + maps.nbytes > self._limit
        if key in self._places or self.is_full:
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


@dataclass
class MapFolder:
    """Takes the place of a `MapStore`, with a file for each sample and layer that other processes find.

    With a `limit`, it takes as much room as a `MapStore`. Without one, it leaves `SPARE_BYTES` of the disk.
    """

    folder: Path
    limit: int | None = None
    is_full: bool = False
    _room: int = 0  # bytes that may be added under the present claim

    def __contains__(self, key: tuple[int, str]) -> bool:
        return (self.folder / digest(key)).exists()

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Lets this process `add`, while the others wait. So none computes what another is about to store."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            if not self.is_full:
                self._room = self._measure_room()
            yield

    def _measure_room(self) -> int:
        free = shutil.disk_usage(self.folder).free
        if self.limit is None:
            return free - SPARE_BYTES
        used = sum(file.stat().st_size for file in self.folder.iterdir())
        return min(self.limit, (free + used) // 2) - used

    def add(self, key: tuple[int, str], maps: Tensor, seconds: float) -> None:
        """Keeps the maps, if there is room, with the time that a pass up to their layer took."""
        self._room -= maps.nbytes
        self.is_full |= self._room < 0
        if not self.is_full:
            order = sorted(range(maps.ndim), key=maps.stride, reverse=True)  # of the axes in memory
            arrays = {"maps": maps.permute(order).contiguous().numpy()}
            write_arrays(self.folder / digest(key), arrays, {"seconds": seconds, "order": order})

    def read(self, key: tuple[int, str]) -> tuple[Tensor, float] | None:
        """Returns the maps and the seconds that were added, unless their file is missing or damaged."""
        stored = read_arrays(self.folder / digest(key), "pt")
        if stored is None:
            return None
        arrays, info = stored
        return arrays["maps"].permute(torch.tensor(info["order"]).argsort().tolist()), info["seconds"]
