"""How much memory this process and its workers can still take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class _Files(NamedTuple):
    """The names in one version of Linux's control groups."""

    mount: str
    limit: str
    usage: str
    file_cache: tuple[str, str]  # in memory.stat. It counts as used, but is given up when memory is needed


_VERSION_1 = _Files(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_VERSION_2 = _Files("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def free_bytes(root: Path = Path("/")) -> int:
    """Returns the least that is left of the machine's memory, and of the limits of a container or a batch job."""
    left = [psutil.virtual_memory().available]
    for folder, files in _control_groups(root):
        with suppress(OSError, ValueError):  # it has no limit
            left.append(_left_in(folder, files))
    return min(left)


def _control_groups(root: Path) -> Iterator[tuple[Path, _Files]]:
    """Yields this process's groups, and those that hold them. A container sees its own at the top."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files = _VERSION_1 if controllers else _VERSION_2
        group = Path(path.lstrip("/"))
        for place in (group, *group.parents):
            yield root / "sys/fs/cgroup" / files.mount / place, files


def _left_in(folder: Path, files: _Files) -> int:
    limit = int((folder / files.limit).read_text())
    usage = int((folder / files.usage).read_text())
    statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return limit - usage + sum(int(statistics.get(name, 0)) for name in files.file_cache)
