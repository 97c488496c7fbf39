"""The cache: what can be made again, shared between runs."""

import json
import math
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from oodbench import progress
from oodbench.cache.digests import file_digest
from oodbench.errors import InputError
from oodbench.files.atomic import PARTIAL, atomic, cache_dir, locked

_CHECKSUMS = ".checksums.json"
KINDS = {
    "samples": "decoded samples",
    "features": "backbone outputs",
    "fits": "fitted detectors and trained backbones",
    "checkpoints": "unfinished training",
    "locators": "trained locators",
    "detections": "boxes that locators found",
    "generated": "synthetic data",
    "downloads": "data sets and weights",
}


@dataclass(frozen=True)
class Entry:
    """One file or folder of the cache, of one of the `KINDS`."""

    kind: str
    path: Path
    size: int
    days: float  # since it was last read or written


def entry(kind: str, key: str) -> Path:
    """Returns the path of the file that this key names."""
    return cache_dir() / kind / f"{key}.safetensors"


def checkpoints(key: str) -> Path:
    """Returns the folder for the unfinished training of the fit with this key."""
    return cache_dir() / "checkpoints" / key


def folder(kind: str, key: str, make: Callable[[Path], None]) -> Path:
    """Returns a folder that `make` fills once, and again if its content has changed since."""
    target = cache_dir() / kind / key
    with locked(target):
        if not ((target / _CHECKSUMS).is_file() and (target / _CHECKSUMS).read_bytes() == _checksums(target)):
            shutil.rmtree(target, ignore_errors=True)
            with atomic(target) as partial:
                (partial / "content").mkdir(parents=True)
                make(partial / "content")
                (partial / _CHECKSUMS).write_bytes(_checksums(partial))
    return target / "content"


def _checksums(target: Path) -> bytes:
    return json.dumps((target / "content").is_dir() and file_digest(target / "content")).encode()


@contextmanager
def in_use() -> Iterator[None]:
    """Keeps `prune` away for as long as this process is inside."""
    file = cache_dir() / "users" / uuid.uuid4().hex
    lock = FileLock(file)
    with locked(cache_dir() / "users" / "all"):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        file.unlink(missing_ok=True)


def entries() -> list[Entry]:
    """Returns all that the cache holds."""
    found = []
    for kind in KINDS:
        for path in sorted((cache_dir() / kind).glob("*")):
            if path.suffix != ".lock":
                files = [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
                used = max((max(file.st_atime, file.st_mtime) for file in files), default=0)
                found.append(Entry(kind, path, sum(file.st_size for file in files), (time.time() - used) / 86400))
    return found


def prune(kinds: Sequence[str], days: float) -> list[Entry]:
    """Removes the entries of these kinds that have gone unused this long, and all that were left half-written."""
    with locked(cache_dir() / "users" / "all"):
        _require_unused()
        half_written = []
        for kind in KINDS:
            half_written += [*(cache_dir() / kind).rglob(".*.lock"), *(cache_dir() / kind).rglob(f"{PARTIAL}*")]
        gone = [one for one in entries() if (one.kind in kinds and one.days >= days) or one.path in half_written]
        for path in (*half_written, *(one.path for one in gone)):
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
    return gone


def _require_unused() -> None:
    """Raises an error while a process is inside `in_use`, and removes the marks of those that have died there."""
    for file in (cache_dir() / "users").glob("[!.]*"):
        try:
            with FileLock(file, timeout=0):
                pass
        except Timeout:
            raise InputError(f"A run is using {cache_dir()}. Prune it when that has ended.") from None
        file.unlink(missing_ok=True)


def free_bytes() -> int:
    """Returns the room that is left on the cache's disk."""
    folder = cache_dir().absolute()
    return shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free


def say_disk_needed(size: int, what: str) -> None:
    """Tells the user how much a run may add to the cache, and how much room there is."""
    free = free_bytes()
    needed = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
    advice = " If the cache does not have them yet, make room or set OODBENCH_CACHE." if size > free else ""
    progress.say(f"Disk: the run needs up to {needed} for {what}, and {free / 1e9:,.0f} GB are free.{advice}")
