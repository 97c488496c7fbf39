"""`oodbench score --watch`: judges the images of a folder as they arrive."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import watchfiles

from oodbench import progress
from oodbench.data.sources.files import find_images, is_image
from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.decoding import Verdict
from oodbench.line.judging.inputs import Part
from oodbench.line.station import verdicts
from oodbench.line.station.ledger import Ledger, Stamp, open_ledger

SETTLE = 0.5  # seconds for which a file must be unchanged before it is read
PATIENCE = 30  # and before one that cannot be decoded is listed as an error, since it may be half written
RESCAN = 10  # seconds between two listings of the folder, for network shares that send no events


@dataclass
class _Waiting:
    stamp: Stamp
    since: float  # when it was first seen in this state
    delay: float


def watch(
    bundle: Bundle,
    folder: Path,
    out: Path,
    overlays: Path | None = None,
    extra: Sequence[str] = (),
    stop: Event | None = None,
) -> Iterator[Verdict]:
    """Appends to `out` a row for each image that it does not list yet, and yields the verdicts until `stop` is set."""
    if not folder.is_dir():
        raise InputError(f"--watch {folder} is {'not a folder' if folder.exists() else 'missing'}.")
    bundle.decoder.require_whole_images("--watch")
    verdicts.check_overlays(bundle, overlays, [folder])
    folder, waiting = folder.resolve(), dict[Path, _Waiting]()
    with open_ledger(out, bundle.columns_with(extra)) as ledger:
        progress.say(f"Watching {folder}; {out} has {ledger.rows:,} rows. Stop with Ctrl-C.")
        for candidates in _candidates(folder, stop):
            if ledger.follow_changes():
                candidates = find_images(folder)[0]
            for file in (*waiting, *candidates):
                _note(file, waiting, ledger)
            for file in sorted(waiting, key=lambda file: waiting[file].stamp.modified):
                if time.monotonic() - waiting[file].since >= waiting[file].delay and not (stop and stop.is_set()):
                    yield from _judge(bundle, file, waiting, ledger, overlays)


def _candidates(folder: Path, stop: Event | None) -> Iterator[list[Path]]:
    """Yields, several times a second, the images that may be new. The first are all, once no event can be missed."""
    next_scan = 0.0
    for paths in _changed_paths(folder, stop):
        if not folder.is_dir():
            raise InputError(f"{folder} is gone. Start again once it is back; the rows so far are kept.")
        if (start := time.monotonic()) >= next_scan or paths is None or any(p.is_dir() for p in paths - {folder}):
            images = find_images(folder)[0]
            next_scan = start + max(RESCAN, 20 * (time.monotonic() - start))  # a large folder is listed less often
            yield images
        else:
            yield [path for path in paths if path.is_relative_to(folder) and is_image(path.relative_to(folder))]


def _changed_paths(folder: Path, stop: Event | None) -> Iterator[set[Path] | None]:
    """Yields what the system reports, or None if some of that may be lost."""
    timing: dict[str, Any] = {"step": 20, "debounce": 100, "rust_timeout": 100, "yield_on_timeout": True}
    while True:
        try:
            for count, changes in enumerate(watchfiles.watch(folder, watch_filter=None, stop_event=stop, **timing)):
                yield {Path(name) for _, name in changes} if count else None
            return
        except RuntimeError:  # as when a file's name is not UTF-8
            yield None
            time.sleep(SETTLE)


def _note(file: Path, waiting: dict[Path, _Waiting], ledger: Ledger) -> None:
    """Brings `waiting` up to date with one file's present state."""
    stamp = Stamp.of(file)
    if stamp is None and file in waiting:
        progress.warn(f"{file} was removed before it could be judged.")
    if stamp is None or ledger.lists(file, stamp):
        waiting.pop(file, None)
    elif file not in waiting or waiting[file].stamp != stamp:
        waiting[file] = _Waiting(stamp, time.monotonic(), SETTLE)


def _judge(
    bundle: Bundle, file: Path, waiting: dict[Path, _Waiting], ledger: Ledger, overlays: Path | None
) -> Iterator[Verdict]:
    """Lists a file's verdicts, unless it turns out to be still in the making."""
    entry = waiting[file]
    found = list(bundle.stream([Part(file, name=str(file))]))
    if Stamp.of(file) != entry.stamp:
        return
    if all(verdict.pixels is None for verdict in found) and entry.delay < PATIENCE and not _decodes(bundle, file):
        entry.delay = PATIENCE
        return
    del waiting[file]
    ledger.follow_changes()
    new = [] if ledger.is_repeat(file, found) else found
    if overlays:
        for number, verdict in enumerate(new, ledger.rows + 1):
            verdicts.write_overlay(bundle, verdict, file, overlays, number)
    ledger.add(file, entry.stamp, found)
    yield from new


def _decodes(bundle: Bundle, file: Path) -> bool:
    try:
        bundle.open(file)
    except Exception:
        return False
    return True
