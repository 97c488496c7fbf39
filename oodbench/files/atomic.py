"""Files that appear whole or not at all."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from oodbench import progress

PARTIAL = ".partial-"  # starts the name of a file that is still being written
_SILENT_WAIT = 3  # seconds for which a lock is waited for without a message


def cache_dir() -> Path:
    """Returns the folder that OODBENCH_CACHE names, or else the user's cache folder."""
    return Path(os.environ.get("OODBENCH_CACHE") or platformdirs.user_cache_dir("oodbench")).expanduser()


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yields a path at which to write a file or folder, and moves it to `target` if all went well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{PARTIAL}{uuid.uuid4().hex}{target.suffix}")
    try:
        yield partial
        if not (partial.is_dir() and target.exists()):  # otherwise another run has just made the same folder
            partial.replace(target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Holds a lock, so that one process at a time makes `target`. The system releases it if its holder dies."""
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=_SILENT_WAIT)
    except Timeout:
        progress.say(f"  waiting for another process that is working on {target}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_text(target: Path, text: str) -> None:
    """Writes UTF-8 with Unix line ends."""
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_arrays(target: Path, arrays: Mapping[str, Any], info: Mapping[str, Any]) -> None:
    """Writes NumPy arrays and a JSON header as a safetensors file."""
    from safetensors.numpy import save

    write_safetensors(target, save, {name: array.copy(order="C") for name, array in arrays.items()}, info)


def write_safetensors(target: Path, save: Callable[..., bytes], arrays: Mapping[str, Any], info: Any) -> None:
    """Writes arrays with safetensors' `save` for their library, and adds the checksum that the format lacks."""
    text = json.dumps(info)
    content = save(arrays, {"info": text, "crc32": _checksum(arrays, text)})
    with atomic(target) as partial:
        partial.write_bytes(content)


def _checksum(arrays: Mapping[str, Any], text: str) -> str:
    value = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name} {tuple(array.shape)}".encode(), value)
        if hasattr(array, "untyped_storage"):  # a tensor, perhaps of a type that NumPy lacks
            import torch

            array = array.reshape(-1).view(torch.uint8).numpy()
        value = zlib.crc32(array.reshape(-1), value)
    return f"{value:08x}"


def read_arrays(source: Path, framework: str = "numpy") -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Returns what `write_arrays` wrote. None if the file is missing or damaged, so that the caller rebuilds it."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(source, framework) as file:
            header = file.metadata() or {}
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if framework == "pt":  # these are views of the mapped file, which Windows could then not replace or delete
            arrays = {name: tensor.clone() for name, tensor in arrays.items()}
        if header["crc32"] != _checksum(arrays, header["info"]):
            return None
        return arrays, json.loads(header["info"])
    except (FileNotFoundError, SafetensorError, ValueError, KeyError):
        return None
