"""How many of the machine's cores a process may use, alone or in a team of workers.

The last bits of a sum depend on how many threads shared it. So a cell computes each operation on one thread, and
gains from more cores only by running pieces of a fixed size side by side.
"""

import functools
import math
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Idle threads sleep at once. By default they spin, and take the core from the thread that they are waiting for.
_NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}


class Team:
    """The `size` workers of one run on this machine. They share its `cores`, and a folder that ends with the run."""

    def __init__(self, folder: Path, size: int, cores: int) -> None:
        self.folder = folder
        self.size = size
        self.cores = cores
        with (folder / "busy").open("a+b") as file:
            if not file.tell():
                file.truncate(size)
            self._busy = mmap.mmap(file.fileno(), size)  # a byte for each worker, which is 1 while it computes

    def __reduce__(self) -> tuple[type, tuple[Path, int, int]]:
        return Team, (self.folder, self.size, self.cores)

    def mark(self, number: int, busy: bool) -> None:
        """Tells the others whether the worker of this number needs its core."""
        self._busy[number] = busy

    def share(self) -> int:
        """Returns how many cores there are for each busy worker."""
        return math.ceil(self.cores / max(1, sum(self._busy[:])))

    def close(self) -> None:
        self._busy.close()


@dataclass
class _ThisProcess:
    team: Team | None = None
    number: int = 0  # in the team
    on_one_core: bool = False


_this = _ThisProcess()


def forbid_spinning() -> None:
    """Sets how OpenMP and OpenBLAS wait, unless the user has. They read that once, when they are loaded."""
    for name, value in _NO_SPINNING.items():
        os.environ.setdefault(name, value)


def usable_cores() -> int:
    """Returns the cores that the CPU affinity and a container's quota allow, and at most OMP_NUM_THREADS."""
    if _this.team:
        return _this.team.cores
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), _machine_cores())
    return _machine_cores()


def available_cores() -> int:
    """Returns how many cores this process may use just now: a worker gets those that the others leave idle."""
    if _this.on_one_core:
        return 1
    return _this.team.share() if _this.team else usable_cores()


@contextmanager
def one_core() -> Iterator[None]:
    """Inside, no work is spread over idle cores, so that a timing does not depend on how many there are."""
    earlier = _this.on_one_core
    _this.on_one_core = True
    try:
        yield
    finally:
        _this.on_one_core = earlier


def team_folder() -> Path | None:
    """Returns the folder that this process shares with the other workers of its run, if it is one of several."""
    return _this.team.folder if _this.team and _this.team.size > 1 else None


def join(team: Team, number: int) -> None:
    """Makes this process the team's worker of that number."""
    _this.team = team
    _this.number = number


@contextmanager
def waiting() -> Iterator[None]:
    """Lends this worker's core to the others, while it waits for one of them."""
    if _this.team:
        _this.team.mark(_this.number, busy=False)
    try:
        yield
    finally:
        if _this.team:
            _this.team.mark(_this.number, busy=True)


@functools.cache
def _machine_cores() -> int:
    import loky

    return loky.cpu_count()
