"""Work in another process, which never outlives this one."""

import atexit
import gc
import importlib
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

_POLL_SECONDS = 0.2  # between two looks at whether the parent is alive


class _Spare(NamedTuple):
    environment: Mapping[str, str] | None
    process: Executor
    ending: ExitStack


_spares: list[_Spare] = []


@contextmanager
def subprocess(environment: Mapping[str, str] | None = None) -> Iterator[Executor]:
    """Gives a fresh process to a library that must be kept apart, such as one that changes global settings.

    The process is killed at the end of the `with` block, and ends by itself if this one dies.

    Args:
        environment: Environment variables to set in it, before it imports anything.

    Returns:
        A context manager that yields a `concurrent.futures.Executor` with that one process.

    Example:
        >>> import os
        >>> with oodbench.subprocess({"GREETING": "hello"}) as process:
        ...     process.submit(os.getenv, "GREETING").result()
        'hello'
    """
    if _spares and _spares[-1].environment == environment:
        spare = _spares.pop()
        with spare.ending:
            yield spare.process
        return
    from loky import ProcessPoolExecutor

    # loky replaces a worker whose memory grows, but a loaded model is no leak.
    variables = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18", **(environment or {})}
    process = ProcessPoolExecutor(1, initializer=_end_with_parent, initargs=(os.getpid(),), env=variables)
    try:
        yield process
    finally:
        process.shutdown(kill_workers=True)


@contextmanager
def started_ahead(environment: Mapping[str, str], module: str) -> Iterator[None]:
    """Starts a process that imports `module`. The first `subprocess` inside with this environment takes it over."""
    with ExitStack() as ending:
        process = ending.enter_context(subprocess(environment))
        process.submit(_import, module)
        _spares.append(_Spare(environment, process, ending))
        try:
            yield
        finally:
            _spares.clear()


def collect_garbage_seldom() -> None:
    """Makes Python's full collections rarer, and skips those at exit. With torch loaded, they are slow and futile."""
    atexit.register(gc.freeze)
    youngest, middle, _ = gc.get_threshold()
    gc.set_threshold(youngest, middle, 200)


def _import(module: str) -> None:
    importlib.import_module(module)


def _end_with_parent(parent: int) -> None:
    import psutil

    def watch() -> None:
        try:
            while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_SECONDS)
        finally:
            os._exit(1)

    collect_garbage_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=watch, daemon=True).start()
