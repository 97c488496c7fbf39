"""Plans the fit that `export` makes after a cross-validation, so that the run's page can show its threshold.

Whether that fit needs a holdout shows only once the row has run. So a cell is planned for either case, and the
`CellRunner` takes up the one that applies.
"""

import dataclasses
from collections.abc import Iterator

from oodbench.data.assembly import LoadedData
from oodbench.data.parts.table_samples import Parts
from oodbench.errors import InputError
from oodbench.runs.experiment.backbones import Backbones
from oodbench.runs.experiment.rows import Row
from oodbench.runs.final import final_fold
from oodbench.runs.final.final_fold import Demand
from oodbench.runs.final.threshold_samples import Exposure
from oodbench.runs.planning.plan import Cell, Plan, final_cell
from oodbench.stats.thresholds.conformal import least_samples


def with_final_cells(plan: Plan, prepared: LoadedData, backbones: Backbones) -> Plan:
    """Adds the final fit of each row's first seed, where it costs no more than another fold of that row."""
    if not prepared.parts or not final_fold.cross_validates(plan.protocol) or prepared.located:
        return plan
    rows = [row for row in plan.rows if row.status == "ok" and not row.entry.use.startswith("python:")]
    finals: list[Cell] = []
    for row in rows:
        finals += _alternatives(plan, row, prepared.parts, backbones)
    return dataclasses.replace(plan, finals=tuple(finals))


def _alternatives(plan: Plan, row: Row, parts: Parts, backbones: Backbones) -> Iterator[Cell]:
    """Yields the row's final cell in case it does not read the holdout, if that may be, and in case it does."""
    protocol = plan.protocol
    demand = Demand(least_samples(protocol.false_alarm))
    before_running = Exposure.of(row, backbones.declared, protocol, plan.folds[0])
    for reads_holdout in [True] if before_running.read_holdout else [False, True]:
        exposure = dataclasses.replace(before_running, read_holdout=reads_holdout)
        try:
            final = final_fold.from_cross_validation(parts, row, exposure, demand)
            if final.leaves_one_out and not protocol.data.leave_one_out:  # that would cost a fit for each part
                return
            cell = final_cell(row, row.seeds[0], final.fold, final.leaves_one_out, protocol, backbones, reads_holdout)
        except InputError:  # `exportable.obstacle` gives the reason
            return
        yield cell
