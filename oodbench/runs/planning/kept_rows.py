"""Keeps on the leaderboard the finished rows that `--only` did not name."""

import dataclasses
from collections.abc import Callable, Sequence

from oodbench import progress
from oodbench.errors import InputError
from oodbench.runs.cells.runner import CellRunner
from oodbench.runs.executors.placement import Placement
from oodbench.runs.experiment.rows import Row
from oodbench.runs.planning import reuse
from oodbench.runs.planning.plan import Plan
from oodbench.runs.planning.requirements import missing_weights

Planner = Callable[[Sequence[Row]], Plan]


def with_kept_rows(runner: CellRunner, all_rows: Sequence[Row], plan_rows: Planner, placement: Placement) -> Plan:
    """Returns the runner's outcome, with the protocol's other rows whose cells are all there and still hold."""
    plan = runner.outcome()
    rows = {row.name: row for row in plan.rows}
    published = {row.name for row in runner.store.earlier_rows()}
    for row in all_rows:
        if row.name in rows:
            continue
        try:
            kept = _plan_of_finished(row, runner, plan_rows, placement)
        except InputError as error:
            if row.name in published:
                progress.say(f"Warning: {row.name} is left off the leaderboard, though its cells are kept: {error}")
            continue
        if kept:
            rows[row.name] = kept.rows[0]
            plan = dataclasses.replace(plan, cells=plan.cells + kept.cells, finals=plan.finals + kept.finals)
        elif row.name in published:
            progress.say(f"Warning: {row.name} is left off the leaderboard: its code, settings or data have changed.")
    return dataclasses.replace(plan, rows=tuple(rows[row.name] for row in all_rows if row.name in rows))


def _plan_of_finished(row: Row, runner: CellRunner, plan_rows: Planner, placement: Placement) -> Plan | None:
    """Returns the plan of this row alone, if it has nothing left to compute. Downloads nothing."""
    missing = missing_weights(row, runner.backbones)
    if missing:
        raise InputError(f"this machine lacks {missing[0]}")
    plan = plan_rows([row])
    is_finished = plan.cells and all(runner.store.read_cell(cell.key) for cell in plan.cells)
    return plan if is_finished and not reuse.outdated(runner, plan.cells, placement) else None
