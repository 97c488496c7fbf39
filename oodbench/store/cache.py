"""The cache: what can be made again, shared between runs."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from oodbench.store.files import atomic, cache_dir, locked
from oodbench.store.keys import file_digest

_CHECKSUMS = ".checksums.json"


def entry(kind: str, key: str) -> Path:
    return cache_dir() / kind / f"{key}.safetensors"


def checkpoints(key: str) -> Path:
    return cache_dir() / "checkpoints" / key


def folder(kind: str, key: str, make: Callable[[Path], None]) -> Path:
    """A folder that `make` fills once, and again if its content has changed since."""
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
