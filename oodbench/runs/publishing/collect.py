"""Turns finished cells into the tables and the record of a run directory."""

import dataclasses
import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from oodbench.cache.identity import parameters
from oodbench.data.assembly import LoadedData
from oodbench.data.folds.splits import ROLES, Fold
from oodbench.run_directory.store import RunStore
from oodbench.runs.executors.inline import LEFT_OUT, InlineExecutor
from oodbench.runs.experiment.entries import Row
from oodbench.runs.final import exportable
from oodbench.runs.final.threshold_samples import Exposure, count_parts
from oodbench.runs.planning.plan import Cell, Plan
from oodbench.runs.publishing import gallery, pictures
from oodbench.runs.publishing.missed_rows import with_missed_rows
from oodbench.set_names import HOLDOUT, ID_SET
from oodbench.stats.breakdown import BY
from oodbench.stats.metrics.mistakes import WRONG

_SCORE_TYPES = {
    "detector": str,
    "seed": int,
    "fold": int,
    "set": str,
    "sample": str,
    "is_ood": bool,
    "score": float,
    "group": np.int64,
}
_DIAGRAM_TYPES = {"detector": str, "set": str, "x": float, "y": float}


@dataclass(frozen=True)
class Finished:
    """A cell with the content of its file."""

    cell: Cell
    arrays: Mapping[str, np.ndarray]
    info: Mapping[str, Any]
    exposure: Exposure


def write_run(executor: InlineExecutor, prepared: LoadedData, head: Mapping[str, Any], target: RunStore) -> None:
    """Reads the cells of the executor's plan, and writes the tables and run.json into `target`.

    A row that failed for one seed or fold has no scores at all: a mean over the rest would flatter it.
    """
    plan = executor.plan
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    backbones: dict[str, Any] = {}
    described = []
    with_maps: list[Cell] = []
    for row in plan.rows:
        cells = [] if row.failure or row.skipped else plan.cells_of(row)
        finished = list(_read(executor, cells))
        if len(finished) < len(cells):
            row, finished = dataclasses.replace(row, failure="another run removed one of its cells; run it again"), []
        for one in finished:
            _add_tables(tables, plan.fold_of(one.cell), one)
            backbones |= {facts["key"]: facts for facts in one.info["backbones"]}
            if f"maps/{ID_SET}" in one.arrays and one.cell.seed == finished[0].cell.seed:
                with_maps.append(one.cell)
        if plan.protocol.data.table and finished:
            first_seed = [(plan.fold_of(one.cell), one.arrays) for one in finished if one.cell.seed == row.seeds[0]]
            tables["gallery"].append(gallery.worst_cases(first_seed).assign(detector=row.name))
        finals = [cell for cell in plan.finals if finished and cell.row.name == row.name and executor.applies(cell)]
        for one in _read(executor, finals):
            tables["final_fit"].append(exportable.scores_of_final(plan, one.cell, one.arrays))
        described.append(_describe_row(plan, row, finished) | _about_thresholds(executor, prepared, finished))
    scores = _joined(tables["scores"], _SCORE_TYPES)
    calibration = _joined(tables["calibration"], _SCORE_TYPES)
    target.write_table("scores", with_missed_rows(scores, calibration, plan.folds))
    target.write_table("calibration", calibration)
    target.write_table("diagrams", _joined(tables["diagrams"], _DIAGRAM_TYPES))
    for name in ("gallery", "final_fit"):
        if tables[name]:
            target.write_table(name, pd.concat(tables[name], ignore_index=True))
    if tables["scores"] and plan.protocol.input.sample_kind.is_image:
        pictures.write_pictures(executor.store, plan, scores, with_maps, target)
    target.write_record(
        {
            **head,
            "fingerprint": prepared.fingerprint(),
            "protocol": plan.protocol.model_dump(mode="json"),
            "data": prepared.sources,
            "not_run": list(prepared.not_run),
            "folds": [{"name": fold.name} | {role: len(getattr(fold, role)) for role in ROLES} for fold in plan.folds],
            **({"locator": prepared.located, "counts_missed_rows": True} if prepared.located else {}),
            "backbones": list(backbones.values()),
            "rows": described,
            "notes": [*head["notes"], *dict.fromkeys(prepared.notes)],
            **({"warnings": prepared.warnings} if prepared.warnings else {}),
            "versions": _versions(plan),
        }
    )


def _joined(parts: Sequence[pd.DataFrame], types: Mapping[str, Any]) -> pd.DataFrame:
    """Returns one table with at least these columns, also if there are no parts."""
    return pd.concat(parts or [pd.DataFrame(columns=list(types))], ignore_index=True).astype(types)


def _read(executor: InlineExecutor, cells: Sequence[Cell]) -> Iterator[Finished]:
    """Yields those of the cells whose files are there."""
    for cell in cells:
        if stored := executor.store.read_cell(cell.key):
            arrays, info = stored
            yield Finished(cell, arrays, info, executor.exposure(cell, info))


def _about_thresholds(executor: InlineExecutor, prepared: LoadedData, finished: Sequence[Finished]) -> dict[str, Any]:
    """Returns why a row has no threshold, and why `export` would refuse each fold of its first seed."""
    if not finished:
        return {}
    held_out = [one for one in finished if not one.info.get("left_out")]
    reasons = (one.exposure.why_no_threshold(executor.plan.fold_of(one.cell)) for one in held_out)
    first_seed = [one for one in finished if one.cell.seed == finished[0].cell.seed]
    obstacles = [exportable.obstacle(executor, prepared, one.cell, one.info) for one in first_seed]
    return {"no_threshold": next(filter(None, reasons), ""), "export_obstacles": obstacles}


def _versions(plan: Plan) -> dict[str, str]:
    """Returns the versions of what computed the statistics, and of the libraries that any row computed with."""
    versions = {"python": platform.python_version()}
    versions |= {name: version(name) for name in ("oodbench", "torch", "numpy", "scipy", "scikit-learn", "pillow")}
    return versions | dict(sorted(pair for row in plan.rows for pair in row.libraries.items()))


def _add_tables(tables: dict[str, list[pd.DataFrame]], fold: Fold, finished: Finished) -> None:
    cell, arrays, info = finished.cell, finished.arrays, finished.info
    sets = {name: (test.samples, test.is_ood) for name, test in fold.tests.items()}
    for name, (samples, is_ood) in (sets | {HOLDOUT: (fold.holdout, np.zeros(len(fold.holdout), bool))}).items():
        columns = {"detector": cell.row.name, "seed": cell.seed, "fold": cell.fold, "set": name, "sample": samples.ids}
        table = pd.DataFrame(columns | {"is_ood": is_ood, "score": arrays[f"scores/{name}"], "group": samples.groups})
        if name in fold.tests and fold.tests[name].defects is not None:
            table["defect"] = fold.tests[name].defects
        if name in fold.tests and (by := fold.tests[name].by) is not None:
            table = table.assign(**{f"{BY}{column}": by[column] for column in by.dtype.names or ()})
        if (wrong := arrays.get(f"{WRONG}/{name}")) is not None:
            table[WRONG] = pd.array(wrong, dtype="boolean")
        if samples.details and samples.details.features:
            table["feature"] = np.array(samples.details.features)[samples.details.feature]
        if name == HOLDOUT:
            tables["calibration"].append(table[finished.exposure.is_new(fold)])
        else:
            tables["scores"].append(table)
        if (points := arrays.get(f"diagram/{name}")) is not None:
            table = pd.DataFrame({"detector": cell.row.name, "set": name, "x": points[:, 0], "y": points[:, 1]})
            if info["diagram"]["kind"] == "curve":
                table = table.groupby(["detector", "set", "x"], as_index=False).mean()
            tables["diagrams"].append(table)
    if len(arrays.get(LEFT_OUT, ())):
        columns = {"detector": cell.row.name, "seed": cell.seed, "fold": cell.fold, "set": LEFT_OUT, "is_ood": False}
        scores = {"sample": fold.train.ids, "score": arrays[LEFT_OUT], "group": fold.train.groups}
        tables["calibration"].append(pd.DataFrame(columns | scores))


def _calibration_parts(fold: Fold, finished: Finished) -> int:
    left_out = count_parts(fold.train) if finished.info.get("left_out") else 0
    return count_parts(fold.holdout[finished.exposure.is_new(fold)]) + left_out


def _describe_row(plan: Plan, row: Row, finished: Sequence[Finished]) -> dict[str, Any]:
    kept = ("fit_seconds", "score_seconds", "hardware", "tuned", "pixel_metrics", "used_holdout", "left_out")
    return {
        "name": row.name,
        "entry": row.entry.title,
        "use": row.entry.use,
        "status": row.status,
        "reason": row.failure or row.skipped,
        "access": list(row.access),
        "backbones": list(row.backbones),
        "params": parameters(row.detector) if row.candidates else {},
        "identity": row.identity if finished else None,
        "citation": row.detector.citation if row.candidates else "",
        "swept": dict(row.swept),
        "notes": list(dict.fromkeys(note for one in finished for note in one.info["notes"])),
        "diagram": next((one.info["diagram"] for one in finished if "diagram" in one.info), None),
        "cells": [
            {"seed": one.cell.seed, "fold": one.cell.fold, "key": one.cell.key}
            | {"scored": sum(len(values) for name, values in one.arrays.items() if name.startswith("scores/"))}
            | {"calibration_parts": _calibration_parts(plan.fold_of(one.cell), one)}
            | {name: one.info[name] for name in kept if name in one.info}
            for one in finished
        ],
    }
