"""What a command needs that runs for months: it leaves nothing behind, and a full disk does not end it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from threading import Event
from typing import Any, TextIO

from filelock import FileLock

from oodbench import progress
from oodbench.errors import is_full_disk

_PREFIX = "oodbench-station-"
_LOCK = "lock"
_READY = "ready"  # made once the lock is held, so that a folder which is just being set up is not taken for abandoned
_REMOVE_WHEN_INPUT_ENDS = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def unattended() -> Iterator[None]:
    """Inside, temporary files are removed even after a kill, and printing to a full disk is no error."""
    with _own_temporary_folder(), redirect_stdout(_Unfailing(sys.stdout)), redirect_stderr(_Unfailing(sys.stderr)):
        yield


@contextmanager
def stopping_between_parts() -> Iterator[Event]:
    """Yields an event that Ctrl-C and SIGTERM set. The interrupt is raised after the block, or at once if repeated."""
    stop = Event()

    def ask_to_stop(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as afterwards:
        for number in (signal.SIGINT, signal.SIGTERM):
            afterwards.callback(signal.signal, number, signal.signal(number, ask_to_stop))
        yield stop
    if stop.is_set():
        raise KeyboardInterrupt


class LastingFault:
    """Something that may stay wrong for hours. It is reported when it begins and when it ends."""

    def __init__(self) -> None:
        self.message = ""

    def begin(self, message: str) -> None:
        if not self.message:
            progress.warn(message)
        self.message = message

    def end(self, message: str) -> None:
        if self.message:
            progress.say(message)
        self.message = ""


class _Unfailing:
    """A text stream that drops what its disk has no room for."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with _ignoring_a_full_disk():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with _ignoring_a_full_disk():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _ignoring_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_full_disk(error):
            raise


@contextmanager
def _own_temporary_folder() -> Iterator[None]:
    """Puts all temporary files into one folder, which a second, tiny process removes when this one ends in any way.

    After a power cut there is no such process. The next start removes the folder then.
    """
    _remove_abandoned_folders()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    remover = [sys.executable, "-I", "-S", "-c", _REMOVE_WHEN_INPUT_ENDS, str(folder)]
    with (
        subprocess.Popen(remover, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True),
        FileLock(folder / _LOCK),
        _temporary_files_in(folder),
    ):
        (folder / _READY).touch()
        yield


@contextmanager
def _temporary_files_in(folder: Path) -> Iterator[None]:
    usual_folder = tempfile.tempdir
    usual_variable = os.environ.get("TMPDIR")
    tempfile.tempdir = str(folder)
    os.environ["TMPDIR"] = str(folder)  # for child processes, such as a locator's
    try:
        yield
    finally:
        tempfile.tempdir = usual_folder
        del os.environ["TMPDIR"]
        if usual_variable is not None:
            os.environ["TMPDIR"] = usual_variable


def _remove_abandoned_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is another user's, or its lock is held
            if not folder.is_symlink() and (folder / _READY).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)
