"""`oodbench run --dry-run`: what a run would download and compute."""

import itertools
from collections.abc import Iterator

import pandas as pd

from oodbench.report.api import Result
from oodbench.runs.experiment.blame import blaming
from oodbench.runs.experiment.rows import Row
from oodbench.runs.planning import reuse
from oodbench.runs.planning.plan import Plan, make_plan
from oodbench.runs.planning.requirements import missing_weights
from oodbench.runs.steps import LoadedRun

_COLUMNS = ["detector", "seed", "fold", "status", "why"]


def preview(run: LoadedRun) -> Result:
    """Returns a result with only `cells` and `downloads`. A row that needs a download has no keys, and is to run."""
    experiment = run.experiment
    with blaming(run.loaded.origin):
        weights = {row.name: missing_weights(row, experiment.backbones) for row in run.rows}
        ready = [row for row in run.rows if not weights[row.name] and not run.data.downloads]
        plan = make_plan(experiment.protocol, run.data.folds, ready, experiment.backbones)
        reasons = reuse.to_compute(run.runner(plan), plan.cells, run.placement)
    planned = {row.name: row for row in plan.rows}
    lines = []
    for row in run.rows:
        lines += _lines_of(planned.get(row.name, row), plan, reasons)
    downloads = itertools.chain(_data_downloads(run), *weights.values())
    return Result(
        run.store.folder,
        {"not_run": list(run.data.not_run)},
        cells=pd.DataFrame(lines, columns=_COLUMNS),
        downloads=list(dict.fromkeys(downloads)),
    )


def _lines_of(row: Row, plan: Plan, reasons: reuse.Reasons) -> list[tuple[str, int, int, str, str]]:
    """Returns the values of `_COLUMNS` for each seed and fold of the row."""
    cells = plan.cells_of(row)
    if cells:
        statuses = {cell: "to run" if cell in reasons else "cached" for cell in cells}
        return [(row.name, cell.seed, cell.fold, statuses[cell], reasons.get(cell, "")) for cell in cells]
    if row.status == "ok":
        status = "to run"
        why = "it needs a download first"
    else:
        status = f"{row.status}: {row.failure or row.skipped}"
        why = ""
    folds = range(len(plan.folds) or plan.protocol.data.fold_count)
    return [(row.name, seed, fold, status, why) for seed, fold in itertools.product(row.seeds, folds)]


def _data_downloads(run: LoadedRun) -> Iterator[str]:
    for name, archive in run.data.downloads.items():
        yield f"{name} ({archive.megabytes:,.0f} MB)" if archive.megabytes else name
