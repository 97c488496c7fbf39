"""Reads the tensors of checkpoints that torch opens only by running their code.

Those are files that also hold objects, such as a script's options, and all files from before torch 1.6.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import torch

MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "DoubleStorage": torch.float64, "FloatStorage": torch.float32, "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16, "LongStorage": torch.int64, "IntStorage": torch.int32,
    "ShortStorage": torch.int16, "CharStorage": torch.int8, "ByteStorage": torch.uint8, "BoolStorage": torch.bool,
}  # fmt: skip


class _View(NamedTuple):
    storage: tuple[str, int]  # its key, and where in it this begins
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


class _Ignored(dict[Any, Any]):
    """Stands for every other class and function that the file names. None of them is imported.

    It keeps its items, so that weights are found in any kind of dictionary.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: Any) -> None: ...
    def __setstate__(self, _: Any) -> None: ...
    def append(self, _: Any) -> None: ...

    def __call__(self, *_: Any) -> "_Ignored":
        return _Ignored()


_BUILDERS: dict[str, Any] = {
    "OrderedDict": OrderedDict,
    **dict.fromkeys(("_rebuild_tensor", "_rebuild_tensor_v2"), lambda *fields: _View(*fields[:4])),
    "_rebuild_parameter": lambda view, *_: view,
}


class _Reader(pickle.Unpickler):
    """Reads one pickle, and notes in `dtypes` the type of each storage that it names."""

    def __init__(self, file: IO[bytes], dtypes: dict[str, torch.dtype]) -> None:
        super().__init__(file, encoding="latin-1")
        self.dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        return name if name in _DTYPES else _BUILDERS.get(name, _Ignored)

    def persistent_load(self, pid: Any) -> tuple[str, int]:
        kind, key = pid[1:3]
        part = pid[5] if len(pid) > 5 else None  # only the old format has views of storages
        self.dtypes[key] = _DTYPES[kind]
        return key, part[1] if part else 0


def read(path: Path) -> Any:
    """Returns the tensors, nested in dicts as they were saved."""
    dtypes: dict[str, torch.dtype] = {}
    content, raw = _from_zip(path, dtypes) if zipfile.is_zipfile(path) else _from_old_format(path, dtypes)
    storages = {key: torch.frombuffer(data, dtype=dtypes[key]) if data else torch.empty(0) for key, data in raw.items()}

    def filled(value: Any) -> Any:
        if isinstance(value, _View):
            return storages[value.storage[0]].as_strided(value.size, value.stride, value.storage[1] + value.offset)
        if isinstance(value, list | tuple):
            return [filled(item) for item in value]
        return {key: filled(item) for key, item in value.items()} if isinstance(value, Mapping) else None

    return filled(content)


def _from_zip(path: Path, dtypes: dict[str, torch.dtype]) -> tuple[Any, dict[str, bytearray]]:
    """The archive has one folder, with the pickle and a file for each storage."""
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as file:
            content = _Reader(file, dtypes).load()
        return content, {key: bytearray(archive.read(f"{folder}/data/{key}")) for key in dtypes}


def _from_old_format(path: Path, dtypes: dict[str, torch.dtype]) -> tuple[Any, dict[str, bytearray]]:
    """Five pickles (three of header, the content, and the order of its storages), then each one's length and bytes."""
    storages = {}
    length = path.stat().st_size
    with path.open("rb") as file:
        if _Reader(file, dtypes).load() != MAGIC:
            raise ValueError("torch.save did not write it")
        _, _, content, keys = (_Reader(file, dtypes).load() for _ in range(4))
        for key in keys:
            size = int.from_bytes(file.read(8), "little") * dtypes[key].itemsize
            if file.tell() + size > length:
                raise ValueError("it ends too soon")
            storages[key] = bytearray(file.read(size))
    return content, storages
