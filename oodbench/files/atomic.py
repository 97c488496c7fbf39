"""Files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from oodbench import cores, progress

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
    with cores.waiting():
        try:
            lock.acquire(timeout=_SILENT_WAIT)
        except Timeout:
            if not cores.team_folder():  # workers wait for each other as a matter of course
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
