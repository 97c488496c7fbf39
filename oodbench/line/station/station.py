"""What the server's requests and a watched folder share: the bundle in use, and who is told of their verdicts."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.inputs import Part
from oodbench.line.station.log import Entry, VerdictLog
from oodbench.line.station.unattended import LastingFault


@dataclass(frozen=True)
class JudgedPart:
    """A part whose verdicts have just been put on record, or been asked for again."""

    part: Part  # its image is the bytes that were judged, or None if they are gone
    entries: list[Entry]
    arrived: float = field(default_factory=time.monotonic)
    was_held_back: bool = False  # its file was incomplete, so later parts may have overtaken it


@dataclass
class FolderState:
    """What keeps a watched folder's parts from their verdicts."""

    missing: LastingFault = field(default_factory=LastingFault)
    unreadable: LastingFault = field(default_factory=LastingFault)
    overdue: Callable[[], dict[Path, float]] = dict  # gives the incomplete files, each with the time of its arrival


def record_model(log: VerdictLog, bundle: Bundle) -> None:
    """Puts a model into the log, before its first verdict."""
    log.add_model(bundle.model, bundle.record.name, bundle.threshold, bundle.card)


class Station:
    """One place of inspection. Parts take turns with its bundle, so another can take over between two of them."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.log_fault = LastingFault()
        self.folder = FolderState()
        self.listeners: list[Callable[[JudgedPart], None]] = []
        self._turn = Lock()

    @contextmanager
    def turn(self) -> Iterator[Bundle]:
        """Yields the bundle in use. Only the holder of the turn judges with it, or puts another in its place."""
        with self._turn:
            yield self.bundle

    def announce(self, judged: JudgedPart) -> None:
        """Tells the listeners of a part's verdicts."""
        for listener in self.listeners:
            listener(judged)
