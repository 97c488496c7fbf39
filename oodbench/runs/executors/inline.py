"""The executor `inline`, which computes cells one after another in this process."""

from collections.abc import Iterator, Sequence

from oodbench import progress
from oodbench.runs.cells.runner import CellRunner
from oodbench.runs.planning.plan import Cell, Group, sharing_fits


def run_inline(runner: CellRunner, cells: Sequence[Cell]) -> None:
    """Computes the cells."""
    for group in groups_in_turn(runner, cells):
        runner.finish(runner.fit(group))


def groups_in_turn(runner: CellRunner, cells: Sequence[Cell]) -> Iterator[Group]:
    """Announces and yields each group that shares a fit, less the cells of rows that have stopped by then."""
    total = sum(not cell.final_fold for cell in cells)
    done = 0
    for group in sharing_fits(cells):
        going = [cell for cell in group if cell.row.name not in runner.stopped and runner.applies(cell)]
        if going:
            count = "" if going[0].final_fold else f"[{done + 1}/{total}] "
            more = f" and {len(going) - 1} more on the same fit" if len(going) > 1 else ""
            progress.say(f"{count}{going[0].title}{more}")
            yield going
        done += len(group)
