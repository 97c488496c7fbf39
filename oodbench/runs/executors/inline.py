"""The executor `inline`, which computes cells one after another in this process."""

from collections.abc import Sequence

from oodbench.runs.cells.runner import CellRunner
from oodbench.runs.executors.backlog import Backlog
from oodbench.runs.planning.plan import Cell


def run_inline(runner: CellRunner, cells: Sequence[Cell]) -> None:
    """Computes the cells."""
    backlog = Backlog(runner, cells)
    while group := backlog.take():
        runner.finish(runner.fit(group))
