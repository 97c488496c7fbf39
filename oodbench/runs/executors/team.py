"""Makes and removes the folder that the workers of a run share."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from oodbench.cores import Team, usable_cores
from oodbench.files.atomic import PARTIAL, cache_dir

_PREFIX = f"{PARTIAL}team-"


@contextmanager
def new_team(size: int) -> Iterator[Team]:
    """Yields a team for this many workers. First it removes the folders of killed runs, which may hold many maps."""
    place = cache_dir().resolve() / "features"
    for earlier in place.glob(f"{_PREFIX}*"):
        with suppress(Timeout, OSError), _owning(earlier):
            pass
    folder = place / f"{_PREFIX}{uuid.uuid4().hex}"
    with _owning(folder):
        folder.mkdir(parents=True)
        with closing(Team(folder, size, usable_cores())) as team:
            yield team


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Holds the folder's lock, and removes the folder at the end. Raises `Timeout` if a living run has it."""
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    lock.acquire(timeout=0)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)
