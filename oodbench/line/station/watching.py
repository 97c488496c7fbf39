"""`oodbench score --watch`: judges the images of a folder as they arrive."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import watchfiles

from oodbench import progress
from oodbench.data.sources.listing import find_images, is_image
from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.inputs import Part
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.ledger import Ledger, Stamp, open_ledger
from oodbench.line.station.overlays import check_overlay_folder, write_overlay
from oodbench.wording import join

SETTLE = 0.5  # seconds for which a file must be unchanged before it is read
PATIENCE = 30  # and before one that cannot be decoded is listed as an error, since it may be half written
RESCAN = 10  # seconds between two listings of the folder, for network shares that send no events
MOST_TIME_LISTING = 0.05  # as a share of all the time. A large folder is listed less often


def watch(
    bundle: Bundle,
    folder: Path,
    out: Path,
    overlays: Path | None = None,
    extra: Sequence[str] = (),
    stop: Event | None = None,
) -> Iterator[Verdict]:
    """Appends to `out` a row for each image that it does not list yet, and yields the verdicts until `stop` is set."""
    _check_can_watch(bundle, folder)
    if overlays:
        check_overlay_folder(overlays, bundle, [folder])
    folder = folder.resolve()
    stop = stop or Event()
    with open_ledger(out, bundle.columns(extra)) as ledger:
        progress.say(f"Watching {folder}; {out} has {ledger.row_count:,} rows. Stop with Ctrl-C.")
        backlog = _Backlog(bundle, ledger, overlays)
        for candidates in _candidates(folder, stop):
            if ledger.follow_changes():
                candidates, _ = find_images(folder)
            backlog.refresh(candidates)
            for file in backlog.settled():
                if not stop.is_set():
                    yield from backlog.judge(file)


def _check_can_watch(bundle: Bundle, folder: Path) -> None:
    if not folder.is_dir():
        state = "not a folder" if folder.exists() else "missing"
        raise InputError(f"--watch {folder} is {state}.")
    bundle.decoder.require_images("--watch")
    needed = bundle.decoder.needed
    if needed:
        raise InputError(f"--watch gives images alone, and this bundle must be told each one's {join(needed)}.")


@dataclass
class _Wait:
    """How long a file must keep its stamp before it is judged."""

    stamp: Stamp
    seconds: float
    since: float = field(default_factory=time.monotonic)


class _Backlog:
    """The files that have arrived and are not in the ledger yet."""

    def __init__(self, bundle: Bundle, ledger: Ledger, overlays: Path | None) -> None:
        self._bundle = bundle
        self._ledger = ledger
        self._overlays = overlays
        self._waiting: dict[Path, _Wait] = {}

    def refresh(self, candidates: Sequence[Path]) -> None:
        """Looks at these files and at those that are waiting. A new or changed file begins its wait."""
        for file in [*self._waiting, *candidates]:
            stamp = Stamp.of(file)
            wait = self._waiting.get(file)
            if stamp is None and wait:
                progress.warn(f"{file} was removed before it could be judged.")
            if stamp is None or self._ledger.lists(file, stamp):
                self._waiting.pop(file, None)
            elif not wait or wait.stamp != stamp:
                self._waiting[file] = _Wait(stamp, SETTLE)

    def settled(self) -> Iterator[Path]:
        """Yields the files that have been unchanged for long enough, the oldest first."""
        for file in sorted(self._waiting, key=lambda file: self._waiting[file].stamp.modified):
            wait = self._waiting[file]
            if time.monotonic() - wait.since >= wait.seconds:
                yield file

    def judge(self, file: Path) -> list[Verdict]:
        """Lists a settled file and returns its new verdicts. One that may still be in the making goes on waiting."""
        wait = self._waiting[file]
        verdicts = list(self._bundle.stream([Part(file)]))
        if Stamp.of(file) != wait.stamp:
            return []
        if wait.seconds < PATIENCE and self._is_unreadable(file, verdicts):
            wait.seconds = PATIENCE
            return []
        del self._waiting[file]

        self._ledger.follow_changes()
        new = [] if self._ledger.is_repeat(file, verdicts) else verdicts
        if self._overlays:
            for row_number, verdict in enumerate(new, self._ledger.row_count + 1):
                write_overlay(self._overlays, self._bundle, verdict, row_number)
        self._ledger.add(file, wait.stamp, verdicts)
        return new

    def _is_unreadable(self, file: Path, verdicts: Sequence[Verdict]) -> bool:
        """Tells a damaged file from a sound one that gave no pixels, as when a locator finds nothing in it."""
        if any(verdict.pixels is not None for verdict in verdicts):
            return False
        try:
            self._bundle.open(file)
        except Exception:
            return True
        return False


def _candidates(folder: Path, stop: Event) -> Iterator[list[Path]]:
    """Yields, several times a second, the images that may be new: those with an event, and now and then all."""
    next_listing = 0.0
    for changed in _changed_paths(folder, stop):
        if not folder.is_dir():
            raise InputError(f"{folder} is gone. Start again once it is back; the rows so far are kept.")
        now = time.monotonic()
        if changed is None or now >= next_listing or any(path.is_dir() for path in changed - {folder}):
            images, _ = find_images(folder)
            seconds_listing = time.monotonic() - now
            next_listing = now + max(RESCAN, seconds_listing / MOST_TIME_LISTING)
            yield images
        else:
            yield [path for path in changed if path.is_relative_to(folder) and is_image(path.relative_to(folder))]


def _changed_paths(folder: Path, stop: Event) -> Iterator[set[Path] | None]:
    """Yields the paths that the system reports, or None if some may be lost, as those from before the start are."""
    while True:
        events = watchfiles.watch(
            folder, watch_filter=None, stop_event=stop, step=20, debounce=100, rust_timeout=100, yield_on_timeout=True
        )
        try:
            for count, changes in enumerate(events):
                is_first = count == 0
                yield None if is_first else {Path(name) for _, name in changes}
            return
        except RuntimeError:  # as when a file's name is not UTF-8
            yield None
            time.sleep(SETTLE)
