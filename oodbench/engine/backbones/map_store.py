"""Feature maps that a process has computed, so that later folds, seeds and detectors need no pass of their own."""

import shutil
import tempfile
from dataclasses import dataclass
from typing import IO

import torch
from torch import Tensor

from oodbench.files.atomic import cache_dir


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

    def __contains__(self, key: tuple[int, str]) -> bool:
        return key in self._places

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

    def read(self, key: tuple[int, str]) -> tuple[Tensor, float]:
        """Returns the maps and the seconds that were added."""
        assert self._file is not None
        place = self._places[key]
        values = torch.empty(place.shape.numel())
        self._file.seek(place.offset)
        self._file.readinto(values.numpy().data)  # type: ignore[attr-defined]
        return values.as_strided(place.shape, place.stride), place.seconds
