"""`oodbench run --dry-run`: what a run would download and compute."""

from collections.abc import Sequence

import pandas as pd

from oodbench.data.assembly import LoadedData
from oodbench.report.api import Result
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells.logs import Logs
from oodbench.runs.executors.inline import InlineExecutor
from oodbench.runs.executors.placement import Placement
from oodbench.runs.experiment.entries import Row
from oodbench.runs.experiment.loading import Experiment
from oodbench.runs.planning import reuse
from oodbench.runs.planning.plan import make_plan, missing_weights


def preview(
    experiment: Experiment, prepared: LoadedData, rows: Sequence[Row], store: RunStore, logs: Logs, placement: Placement
) -> Result:
    downloads = [f"{name} ({a.megabytes:,.0f} MB)" if a.megabytes else name for name, a in prepared.downloads.items()]
    weights = {row.name: missing_weights(row, experiment.backbones) for row in rows}
    ready = [row for row in rows if not weights[row.name] and not prepared.downloads]
    plan = make_plan(experiment.protocol, prepared.folds, ready, experiment.backbones)
    reasons = reuse.to_compute(InlineExecutor(plan, experiment.backbones, store, logs), plan.cells, placement)
    planned, listed = {row.name: row for row in plan.rows}, []
    for row in (planned.get(row.name, row) for row in rows):
        downloads += weights[row.name]
        for cell in plan.cells_of(row):
            listed.append(
                (row.name, cell.seed, cell.fold, "to run" if cell in reasons else "cached", reasons.get(cell, ""))
            )
        if not plan.cells_of(row):
            status, why = "to run", "it needs a download first"
            if row.status != "ok":
                status, why = f"{row.status}: {row.failure or row.skipped}", ""
            folds = range(len(prepared.folds) or experiment.protocol.data.fold_count)
            listed += [(row.name, seed, fold, status, why) for seed in row.seeds for fold in folds]
    cells = pd.DataFrame(listed, columns=["detector", "seed", "fold", "status", "why"])
    return Result(
        store.folder, {"not_run": list(prepared.not_run)}, cells=cells, downloads=list(dict.fromkeys(downloads))
    )
