"""Turns finished cells into the tables and the record of a run directory."""

import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from oodbench.data.assembly import Prepared
from oodbench.data.splits import ROLES
from oodbench.runner import heatmaps
from oodbench.runner.execute import HOLDOUT
from oodbench.runner.identity import parameters
from oodbench.runner.plan import Cell, Planner
from oodbench.runner.rows import Row
from oodbench.store.run import RunStore

_SCORE_TYPES = {"detector": str, "seed": int, "fold": int, "set": str, "sample": str, "is_ood": bool, "score": float}
_DIAGRAM_TYPES = {"detector": str, "set": str, "x": float, "y": float}


def collect(
    store: RunStore,
    planner: Planner,
    prepared: Prepared,
    rows: Sequence[tuple[Row, list[Cell]]],
    head: Mapping[str, Any],
) -> None:
    """A row that failed for one seed or fold has no scores at all: a mean over the rest would flatter it."""
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    backbones: dict[str, Any] = {}
    described = []
    for row, cells in rows:
        stored = [] if row.failure or row.skipped else [store.read_cell(cell.key) for cell in cells]
        finished = [(cell, *content) for cell, content in zip(cells, stored, strict=False) if content]
        for cell, arrays, info in finished:
            _add_tables(tables, planner, cell, arrays, info)
            backbones |= {facts["key"]: facts for facts in info["backbones"]}
        if planner.protocol.data.table and finished:
            first_seed = [(planner.folds[c.fold], arrays) for c, arrays, _ in finished if c.seed == row.seeds[0]]
            tables["gallery"].append(heatmaps.worst_cases(first_seed).assign(detector=row.name))
        described.append(_describe_row(planner, row, finished))
    for name in ("scores", "calibration", "diagrams"):
        types = _DIAGRAM_TYPES if name == "diagrams" else {**_SCORE_TYPES, "group": np.int64}
        parts = tables[name] or [pd.DataFrame(columns=list(types))]
        store.write_table(name, pd.concat(parts, ignore_index=True).astype(types))
    if tables["gallery"]:
        store.write_table("gallery", pd.concat(tables["gallery"], ignore_index=True))
    store.replace_record(
        {
            **head,
            "fingerprint": prepared.fingerprint(),
            "protocol": planner.protocol.model_dump(mode="json"),
            "data": prepared.sources,
            "not_run": list(prepared.not_run),
            "folds": [
                {"name": fold.name} | {role: len(getattr(fold, role)) for role in ROLES} for fold in planner.folds
            ],
            **({"locator": prepared.located} if prepared.located else {}),
            "backbones": list(backbones.values()),
            "rows": described,
            "notes": [*head["notes"], *dict.fromkeys(prepared.notes)],
            "versions": {"python": platform.python_version()} | {n: version(n) for n in ("oodbench", "torch", "numpy")},
        }
    )


def _add_tables(
    tables: dict[str, list[pd.DataFrame]],
    planner: Planner,
    cell: Cell,
    arrays: Mapping[str, Any],
    info: Mapping[str, Any],
) -> None:
    fold = planner.folds[cell.fold]
    sets = {name: (test.samples, test.is_ood) for name, test in fold.tests.items()}
    for name, (samples, is_ood) in (sets | {HOLDOUT: (fold.holdout, np.zeros(len(fold.holdout), bool))}).items():
        columns = {"detector": cell.row.name, "seed": cell.seed, "fold": cell.fold, "set": name, "sample": samples.ids}
        table = pd.DataFrame(columns | {"is_ood": is_ood, "score": arrays[f"scores/{name}"], "group": samples.groups})
        if name in fold.tests and fold.tests[name].defects is not None:
            table["defect"] = fold.tests[name].defects
        if samples.details and samples.details.features:
            table["feature"] = np.array(samples.details.features)[samples.details.feature]
        tables["calibration" if name == HOLDOUT else "scores"].append(table)
        if (points := arrays.get(f"diagram/{name}")) is not None:
            table = pd.DataFrame({"detector": cell.row.name, "set": name, "x": points[:, 0], "y": points[:, 1]})
            if info["diagram"]["kind"] == "curve":
                table = table.groupby(["detector", "set", "x"], as_index=False).mean()
            tables["diagrams"].append(table)


def _describe_row(planner: Planner, row: Row, finished: Sequence[tuple[Cell, Any, dict[str, Any]]]) -> dict[str, Any]:
    kept = ("fit_seconds", "score_seconds", "hardware", "tuned", "pixel_metrics", "used_holdout")
    return {
        "name": row.name,
        "entry": row.entry.title,
        "use": row.entry.use,
        "status": "failed" if row.failure else "skipped" if row.skipped else "ok",
        "reason": row.failure or row.skipped,
        "access": planner.access(row),
        "backbones": list(row.backbones),
        "params": parameters(row.detector) if row.candidates else {},
        "identity": planner.identity(row) if finished else None,
        "swept": dict(row.swept),
        "notes": list(dict.fromkeys(note for *_, info in finished for note in info["notes"])),
        "diagram": next((info["diagram"] for *_, info in finished if "diagram" in info), None),
        "cells": [
            {"seed": cell.seed, "fold": cell.fold, "key": cell.key}
            | {"scored": sum(len(values) for name, values in arrays.items() if name.startswith("scores/"))}
            | {name: info[name] for name in kept if name in info}
            for cell, arrays, info in finished
        ],
    }
