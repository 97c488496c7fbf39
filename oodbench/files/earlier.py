"""Writes an output under the name that was asked for, and keeps the file that had that name."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oodbench import progress
from oodbench.files.atomic import atomic

EARLIER = "earlier"


@contextmanager
def keeping_earlier(target: Path, quiet: bool = False) -> Iterator[Path]:
    """Yields a path at which to write, and moves it to `target` if all went well.

    If `scores.csv` is there with other content, it is first copied to `earlier/scores-1.csv` beside it, or to the next
    free number.
    """
    with atomic(target) as partial:
        yield partial
        if not target.is_file() or not target.stat().st_size or filecmp.cmp(target, partial, shallow=False):
            return
        kept = _reserve_name(target)
        shutil.copy2(target, kept)
        if not quiet:
            progress.say(f"The earlier {target.name} is kept as {kept}.")


def _reserve_name(target: Path) -> Path:
    """Returns the first free name in `earlier/`, and makes an empty file there so that no other command takes it."""
    folder = target.parent / EARLIER
    folder.mkdir(exist_ok=True)
    number = 1
    while True:
        kept = folder / f"{target.stem}-{number}{target.suffix}"
        try:
            kept.touch(exist_ok=False)
            return kept
        except FileExistsError:
            number += 1
