"""Replaces the files of a run directory as a whole.

The new ones are written in a hidden folder, which is renamed once it is complete. Then all the old files leave, and
only then the new ones arrive. So a kill never leaves two states mixed, and the next reader finishes the move.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from oodbench.cache.digests import digest
from oodbench.errors import InputError
from oodbench.files.atomic import cache_dir, locked, write_text
from oodbench.files.outputs import OutputType, check_output

_STAGING = ".staging"  # the folder in which the new files are written
_READY = ".ready"  # its name once it is complete
_LEAVING = ".leaving.json"  # in that folder: the old files, for as long as any may be left


def _lock(folder: Path) -> AbstractContextManager[None]:
    if (folder / "cells").is_dir():
        return locked(folder / "cells" / "state")
    return locked(cache_dir() / "reports" / digest(str(folder.resolve())))  # leaves no lock in a published folder


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yields an empty folder for the next state, while no other process changes this directory."""
    with _lock(folder):
        _move(folder)
        staged = folder / _STAGING
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir(parents=True)
        try:
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)


def commit(folder: Path, old_files: Sequence[str], keep_in: str | None) -> None:
    """Inside `staging`: puts the staged files in place of the old ones, which go to `keep_in` or are deleted."""
    of_the_run = OutputType("a file of this run", lambda file: file.relative_to(folder).as_posix() in old_files)
    for name in _files_in(folder / _STAGING):
        check_output(folder / name, of_the_run)
    write_text(folder / _STAGING / _LEAVING, json.dumps({"files": list(old_files), "keep_in": keep_in}))
    (folder / _STAGING).replace(folder / _READY)
    _move(folder)


def finish_commit(folder: Path) -> None:
    """Completes a replacement that was cut short, or waits for one that is under way."""
    if (folder / _READY).is_dir():
        with _lock(folder):
            _move(folder)


def _move(folder: Path) -> None:
    """Moves a complete next state into place, if there is one. It may be repeated after a kill at any step."""
    ready = folder / _READY
    if not ready.is_dir():
        return
    if (ready / _LEAVING).is_file():
        leaving = json.loads((ready / _LEAVING).read_bytes())
        for name in leaving["files"]:
            if leaving["keep_in"] and (folder / name).exists():
                _rename(folder / name, folder / leaving["keep_in"] / name, folder)
            _inside(folder / name, folder).unlink(missing_ok=True)
        (ready / _LEAVING).unlink()
    for name in sorted(_files_in(ready), key=lambda name: name == "run.json"):  # it comes last, as the sign of a run
        _rename(ready / name, folder / name, folder)
    shutil.rmtree(ready)


def _rename(source: Path, target: Path, folder: Path) -> None:
    _inside(target, folder).parent.mkdir(parents=True, exist_ok=True)
    _inside(source, folder).replace(target)


def _inside(path: Path, folder: Path) -> Path:
    """Returns the path, and refuses one outside the folder: the list of old files may come from someone else."""
    if not path.is_relative_to(folder) or ".." in path.relative_to(folder).parts:
        raise InputError(f"{folder / _READY} is damaged. Delete it, and run the protocol again.")
    return path


def _files_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
