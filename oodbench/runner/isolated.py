"""Runs cells in a worker process, so that a detector that crashes or hangs takes no other with it."""

import re
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack

from oodbench import progress, shipping
from oodbench.processes import subprocess
from oodbench.runner import remote
from oodbench.runner.execute import Executor, Group, announced, groups_of, open_cells
from oodbench.runner.plan import Cell


def run_isolated(executor: Executor, cells: Sequence[Cell], time_limit: float | None) -> None:
    planner = executor.planner
    work = remote.Work(executor, cells, str(planner.backbones.scorer.device), progress.is_shown())
    packed = shipping.pack(work)
    process = None

    def attempt(group: Group) -> str:
        """Why the worker was lost, if it was."""
        nonlocal process
        first, positions = group[0], work.positions(group)
        if process is None:
            process = workers.enter_context(subprocess())
            process.submit(remote.call, "", packed, "").result()
        try:
            for member in range(len(planner.members(first.row, first.row.detector, first.seed))):
                process.submit(remote.call, "", None, "backbone", positions[0], member).result()
            finishing = process.submit(remote.call, "", None, "finish", positions)
            work.record(finishing.result(time_limit and time_limit * len(group)))
        except (TimeoutError, BrokenExecutor) as error:
            workers.close()
            process = None
            return crashed(error) if isinstance(error, BrokenExecutor) else too_slow(time_limit)
        return ""

    with ExitStack() as workers:
        for group in announced(groups_of(planner, cells)):
            if reason := attempt(group):
                for cell in open_cells(group):  # alone, to find which variants are to blame
                    if own_reason := attempt([cell]) if len(group) > 1 else reason:
                        work.fail([cell], own_reason)


def too_slow(time_limit: float | None) -> str:
    return f"it passed the time limit of {time_limit:g} s"


def crashed(error: BaseException) -> str:
    signal = found[0] if (found := re.search(r"SIG[A-Z]+", str(error))) else ""
    return (
        "its process crashed" + f" ({signal})" * bool(signal) + ", perhaps for lack of memory" * (signal == "SIGKILL")
    )
