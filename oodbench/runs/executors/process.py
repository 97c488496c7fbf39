"""The executor `process`, which computes cells in a worker, so that a detector that crashes or hangs fails alone."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, closing
from typing import Any

from oodbench import pickling, progress
from oodbench.processes import subprocess
from oodbench.runs.cells.runner import CellRunner
from oodbench.runs.executors.inline import groups_in_turn
from oodbench.runs.executors.worker import Worker, call, install, too_slow
from oodbench.runs.planning.plan import Cell, Group

_LOADING_SECONDS = 60  # that a replay gets beyond the time limit, since it also loads its backbones


def run_in_worker(runner: CellRunner, cells: Sequence[Cell], time_limit: float | None) -> None:
    """Computes the cells. A group that loses its worker is tried again cell by cell, to find which are to blame."""
    with closing(_WorkerProcess(runner, cells, progress.is_shown())) as process:
        for group in groups_in_turn(runner, cells):
            if len(group) > 1 and not _attempt(process, group, time_limit):
                continue
            for cell in group:
                reason = _attempt(process, [cell], time_limit)
                if reason:
                    runner.fail([cell], reason)


def replay_in_worker(runner: CellRunner, cells: Sequence[Cell], time_limit: float | None) -> list[bool]:
    """Returns for each cell whether it still holds. One that crashes or hangs does not."""
    timeout = time_limit and time_limit + _LOADING_SECONDS
    results = []
    with closing(_WorkerProcess(runner, cells, shows_progress=False)) as process:
        for position in range(len(cells)):
            try:
                results.append(process.call(Worker.still_holds, position, timeout=timeout))
            except (TimeoutError, _Crash):
                results.append(False)
    return results


class _Crash(Exception):
    """The worker's process died. The message is the reason that a row shows."""


class _WorkerProcess:
    """A process with a `Worker` in it. It is started by the first call, and again after each crash or timeout."""

    def __init__(self, runner: CellRunner, cells: Sequence[Cell], shows_progress: bool) -> None:
        self.worker = Worker(runner, cells, str(runner.backbones.accelerator.device), shows_progress)
        self._packed = pickling.pack(self.worker)
        self._stack = ExitStack()
        self._process: Executor | None = None

    def call(self, method: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        """Calls a method of `Worker` in the process. Raises `TimeoutError` or `_Crash` if the process is lost."""
        if self._process is None:
            self._process = self._stack.enter_context(subprocess())
            self._process.submit(install, self.worker.token, self._packed).result()
        try:
            return self._process.submit(call, method, *arguments).result(timeout)
        except TimeoutError:
            self.close()
            raise
        except BrokenExecutor as error:
            self.close()
            raise _Crash(_describe_crash(error)) from error

    def close(self) -> None:
        self._stack.close()
        self._process = None


def _attempt(process: _WorkerProcess, group: Group, time_limit: float | None) -> str:
    """Computes the group. Returns why the worker was lost, or "" if it was not."""
    runner = process.worker.runner
    positions = process.worker.positions(group)
    timeout = time_limit and time_limit * len(group)
    try:
        for replica in runner.fit_cache.replicas(group[0]):  # first, since the limit does not cover their training
            process.call(Worker.prepare_backbone, positions[0], replica)
        runner.stopped.update(process.call(Worker.finish, positions, timeout=timeout))
    except TimeoutError:
        return too_slow(time_limit)
    except _Crash as crash:
        return str(crash)
    return ""


def _describe_crash(error: BrokenExecutor) -> str:
    """loky gives the signal only in its message."""
    signal = re.search(r"SIG[A-Z]+", str(error))
    if not signal:
        return "its process crashed"
    if signal[0] == "SIGKILL":
        return "its process crashed (SIGKILL), perhaps for lack of memory"
    return f"its process crashed ({signal[0]})"
