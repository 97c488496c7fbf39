"""One worker's process, as the process that started it sees it."""

import math
import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from oodbench import progress
from oodbench.cores import Team
from oodbench.processes import subprocess
from oodbench.runs.executors.launch import ENVIRONMENT
from oodbench.runs.executors.relay import Receiver
from oodbench.runs.executors.worker import Worker, call, join_team

_POLL_SECONDS = 0.1  # between two looks at the workers' progress and deadlines


class Call(NamedTuple):
    """A method of `Worker` with its arguments."""

    method: Callable[..., Any]
    arguments: tuple[Any, ...]
    time_limit: float | None = None


class Crash(Exception):
    """The worker's process died. The message is the reason that a row shows."""

    def __init__(self, error: BrokenExecutor) -> None:
        signal = re.search(r"SIG[A-Z]+", str(error))  # loky gives it only in its message
        self.was_killed = bool(signal and signal[0] == "SIGKILL")
        cause = f" ({signal[0]})" if signal else ""
        guess = ", perhaps for lack of memory" if self.was_killed else ""
        super().__init__(f"its process crashed{cause}{guess}")


class WorkerProcess:
    """A process with a `Worker` in it. It is started by the first calls, and again after it was lost or closed."""

    def __init__(self, worker: Worker, packed: bytes, team: Team, number: int) -> None:
        self._joining = (worker.token, packed, team, number)
        self._team = team
        self._number = number
        self._stack = ExitStack()
        self._process: Executor | None = None
        self._calls: deque[Call] = deque()
        self._deadline = math.inf
        self.running: Future[Any] = Future()  # the latest call

    @property
    def calls_left(self) -> int:
        """How many calls wait behind the one that is running."""
        return len(self._calls)

    def begin(self, calls: Sequence[Call]) -> None:
        """Has the process make these calls in turn. `has_ended` must then be asked until it says so."""
        self._calls = deque(calls)
        self._team.mark(self._number, busy=True)
        if self._process:
            return
        news = self._team.folder / f"progress-{self._number}"
        self._news = self._stack.enter_context(closing(Receiver(news)))
        self._process = self._stack.enter_context(subprocess(ENVIRONMENT))
        self._deadline = math.inf
        self.running = _submit(self._process, join_team, *self._joining, news if progress.is_shown() else None)

    def has_ended(self) -> bool:
        """Shows the progress, and makes the next call if it is time. Returns whether `running` has the last result.

        Raises `TimeoutError` or `Crash` if the process is lost.
        """
        assert self._process is not None
        is_done = self.running.done()
        self._news.show_news()
        if not is_done:
            if time.monotonic() > self._deadline:
                self.close()
                raise TimeoutError
            return False
        try:
            self.running.result()
        except BrokenExecutor as error:
            self.close()
            raise Crash(error) from error
        if not self._calls:
            self._team.mark(self._number, busy=False)
            return True
        method, arguments, time_limit = self._calls.popleft()
        self._deadline = time.monotonic() + (time_limit or math.inf)
        self.running = _submit(self._process, call, method, *arguments)
        return False

    def close(self) -> None:
        """Kills the process."""
        self._stack.close()
        self._process = None
        self._team.mark(self._number, busy=False)


def wait_briefly(processes: Sequence[WorkerProcess]) -> None:
    """Returns when one of the processes has ended a call, or when it is time to look at them anyway."""
    wait([process.running for process in processes], _POLL_SECONDS, FIRST_COMPLETED)


def _submit(process: Executor, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """A process that has died while it was idle fails this call, as if it had died in it."""
    try:
        return process.submit(function, *arguments)
    except BrokenExecutor as error:
        failed: Future[Any] = Future()
        failed.set_exception(error)
        return failed
