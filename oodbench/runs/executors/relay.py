"""Shows a worker's progress in the process that started it. Bars that several processes drew would garble."""

import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from oodbench import progress

_SECONDS = 0.2  # between two reports of one bar


class Sender:
    """A worker's `progress.Display`, which appends each event to a file as a line of JSON."""

    def __init__(self, file: Path) -> None:
        self._file = file.open("ab", buffering=0)
        self._numbers = itertools.count()

    def say(self, message: str) -> None:
        self._send("say", message)

    @contextmanager
    def task(self, description: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
        number = next(self._numbers)
        unsent = 0
        sent_at = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal unsent, sent_at
            unsent += amount
            if time.monotonic() - sent_at > _SECONDS:
                self._send("advance", number, unsent)
                unsent = 0
                sent_at = time.monotonic()

        self._send("open", number, description, total, done)
        try:
            yield advance
        finally:
            self._send("close", number)

    def _send(self, *event: object) -> None:
        self._file.write(json.dumps(event, default=int).encode() + b"\n")


class Receiver:
    """Empties the file, and shows what a `Sender` then writes to it."""

    def __init__(self, file: Path) -> None:
        self._file = file.open("w+b")
        self._unfinished_line = b""
        self._bars: dict[int, tuple[ExitStack, Callable[[int], None]]] = {}

    def show_news(self) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._file.read()).split(b"\n")
        for line in lines:
            match json.loads(line):
                case ["say", message]:
                    progress.say(message)
                case ["open", number, description, total, done]:
                    bar = ExitStack()
                    self._bars[number] = bar, bar.enter_context(progress.task(description, total, done))
                case ["advance", number, amount]:
                    _, advance = self._bars[number]
                    advance(amount)
                case ["close", number]:
                    bar, _ = self._bars.pop(number)
                    bar.close()

    def close(self) -> None:
        """Takes away the bars that a lost worker has left."""
        for bar, _ in self._bars.values():
            bar.close()
        self._file.close()
