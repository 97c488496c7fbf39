"""Runs cells in a worker process, so that a detector that crashes or hangs takes no other with it."""

import re
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack

from oodbench import pickling, progress
from oodbench.processes import subprocess
from oodbench.runs.executors import remote
from oodbench.runs.executors.inline import InlineExecutor
from oodbench.runs.planning.plan import Cell, Group


def run_isolated(executor: InlineExecutor, cells: Sequence[Cell], time_limit: float | None) -> None:
    work = remote.WorkerState(executor, cells, str(executor.backbones.accelerator.device), progress.is_shown())
    packed = pickling.pack(work)
    process = None

    def attempt(group: Group) -> str:
        """Runs the group, and returns why the worker was lost, if it was."""
        nonlocal process
        first, positions = group[0], work.positions(group)
        if process is None:
            process = workers.enter_context(subprocess())
            process.submit(remote.call, "", packed, "").result()
        try:
            for member in range(len(executor.members(first))):
                process.submit(remote.call, "", None, "backbone", positions[0], member).result()
            finishing = process.submit(remote.call, "", None, "finish", positions)
            work.record(finishing.result(time_limit and time_limit * len(group)))
        except (TimeoutError, BrokenExecutor) as error:
            workers.close()
            process = None
            return crashed(error) if isinstance(error, BrokenExecutor) else too_slow(time_limit)
        return ""

    with ExitStack() as workers:
        for group in executor.in_turn(cells):
            reason = attempt(group)
            if reason and len(group) == 1:
                work.fail(group, reason)
            elif reason:
                for cell in group:  # alone, to find which variants are to blame
                    if own_reason := attempt([cell]):
                        work.fail([cell], own_reason)


def too_slow(time_limit: float | None) -> str:
    return f"it passed the time limit of {time_limit:g} s"


def crashed(error: BaseException) -> str:
    signal = re.search(r"SIG[A-Z]+", str(error))
    if not signal:
        return "its process crashed"
    if signal[0] == "SIGKILL":
        return "its process crashed (SIGKILL), perhaps for lack of memory"
    return f"its process crashed ({signal[0]})"
