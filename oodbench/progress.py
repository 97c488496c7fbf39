"""Progress on standard error: bars in a terminal, an occasional line in a log."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from oodbench.wording import printable

LOG_EVERY_SECONDS = 30

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)


def shown(enabled: bool = True) -> AbstractContextManager[None]:
    """Shows the progress of whatever runs inside the `with` block."""
    if not enabled:
        return nullcontext()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return _drawing_on(Progress(*columns, console=console, transient=True, disable=not _live(), redirect_stdout=False))


def hidden() -> AbstractContextManager[None]:
    return _drawing_on(None)


@contextmanager
def _drawing_on(bars: Progress | None) -> Iterator[None]:
    token = _bars.set(bars)
    try:
        yield
    finally:
        _bars.reset(token)


def is_shown() -> bool:
    return _bars.get() is not None


def say(message: str) -> None:
    if _bars.get():
        console.print(*map(printable, message.split("\n")), sep="\n")


def warn(message: str) -> None:
    """Prints a warning beside the progress; where that is not shown, as from Python, it is a `UserWarning`."""
    message = printable(message)
    if is_shown():
        say(f"Warning: {message}")
    else:
        warnings.warn(message, stacklevel=3)


@contextmanager
def task(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Shows a bar for `total` units of work, and yields the function that advances it."""
    bars = _bars.get()
    if bars is None:
        yield lambda _: None
        return
    if _live():  # only while there are bars, so that a worker process can draw its own in between
        bars.start()
    bar = bars.add_task(description, total=total, completed=done)
    start = logged = time.monotonic()
    new = 0

    def advance(amount: int) -> None:
        nonlocal logged, new
        bars.advance(bar, amount)
        new += amount
        now = time.monotonic()
        if not _live() and now - logged > LOG_EVERY_SECONDS and 0 < new < total - done:
            left = timedelta(seconds=round((now - start) / new * (total - done - new)))
            console.print(f"  {description}: {done + new:,} of {total:,}, about {left} left")
            logged = now

    try:
        yield advance
    finally:
        bars.remove_task(bar)
        if _live() and not bars.tasks:
            bars.stop()


def _live() -> bool:
    return console.is_terminal or console.is_jupyter
