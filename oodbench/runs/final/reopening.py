"""Builds one row of a stored run again, with its data."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oodbench.data.assembly import LoadedData
from oodbench.data.sources.finding import Sources
from oodbench.engine.accelerator import Accelerator
from oodbench.errors import InputError, suggest
from oodbench.protocol.schema import BACKBONE, SHOTS
from oodbench.registry import Registry
from oodbench.report.content.run_results import RunResults
from oodbench.runs.experiment.loading import Experiment
from oodbench.runs.publishing.origin import Origin


def data_of(origin: Origin) -> Path | None:
    """Returns the run's data folder, unless that is gone and OODBENCH_DATA names another."""
    return origin.data if origin.data and (origin.data.is_dir() or "OODBENCH_DATA" not in os.environ) else None


def row_and_cell(board: RunResults, name: str, seed: int | None) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Returns what run.json says of a row, and of its cell for this seed."""
    if name not in board.rows:
        raise InputError(f"The run has no row '{name}'. {suggest(name, board.rows)}")
    if (row := board.rows[name])["status"] != "ok":
        raise InputError(f"{name} has no result in the run ({row['status']}: {row['reason']}).")
    if not (cells := [cell for cell in row["cells"] if seed in (None, cell["seed"])]):
        raise InputError(
            f"--seed {seed}: the run has {', '.join(dict.fromkeys(str(c['seed']) for c in row['cells']))}."
        )
    return row, cells[0]


def experiment_of(
    origin: Origin,
    board: RunResults,
    row: Mapping[str, Any],
    root: str | Path | None,
    registry: Registry,
    sources: Sources,
    device: str | None,
    run_folder: Path | None = None,
) -> Experiment:
    """Builds this row's entry and backbones alone, so that the plugins of other rows need not be here."""
    dumped: dict[str, Any] = dict(board.protocol) | {"metrics": [], "published": []}
    dumped["data"] = {"reserve": False} | dumped["data"]  # a run without that key gave its fits the whole holdout
    if row["use"].startswith("python:") or not set(row["backbones"]) <= set(dumped["backbones"]):
        raise InputError(
            f"{row['name']} was built from Python objects, and a bundle holds no code. Register them in a plugin, "
            "name them in the protocol, and run it again."
        )
    dumped["detectors"] = [e for e in dumped["detectors"] if (e["name"] or e["use"]) == row["entry"]]
    of_shots = [SHOTS] if len(dumped["data"].get("shots") or ()) > 1 else []
    dumped["detectors"] = [e for e in dumped["detectors"] if [*e["sweep"], *of_shots] == list(row["swept"])]
    for position, entry in enumerate(dumped["detectors"]):
        if BACKBONE in row["swept"]:
            dumped["detectors"][position] = entry | {"sweep": entry["sweep"] | {BACKBONE: [row["swept"][BACKBONE]]}}
    dumped["backbones"] = {name: dumped["backbones"][name] for name in row["backbones"]}
    if row["use"] not in registry.offers["detectors"]:
        raise InputError(f"The detector '{row['use']}' is not installed. If it is in a file, pass that with --plugin.")
    spec = origin.protocol(dumped, Path(root) if root else None)
    accelerator = Accelerator(device, _precision_of(row) or spec.precision)
    experiment = Experiment(spec, registry, sources, accelerator, run_folder=run_folder)
    experiment.backbones.reopened = True
    if not any(built.name == row["name"] for built in experiment.rows):  # a stored name may spell out a swept path
        for position, built in enumerate(experiment.rows):
            if built.swept == row["swept"]:
                experiment.rows[position] = dataclasses.replace(built, name=row["name"])
    return experiment


def _precision_of(row: Mapping[str, Any]) -> str | None:
    """Returns the precision in which the row was run. The protocol's `auto` may mean another on this machine."""
    precision = row["cells"][0].get("hardware", "").rpartition(", ")[2]
    return precision if precision in ("float32", "bf16", "fp16") else None


def same_data(experiment: Experiment, record: Mapping[str, Any]) -> LoadedData:
    """Reads the run's data again, and raises an error if it has changed."""
    try:
        prepared = experiment.load_without_locating()
    except InputError as error:
        raise InputError(
            f"{error} Export reads the run's data again; --root and --data say where it is now."
        ) from error
    if changed := [
        key for key, then in record["data"].items() if prepared.sources.get(key, {}).get("hash") != then["hash"]
    ]:
        raise InputError(f"The data ({changed[0]}) has changed since the run. Run the protocol again, then export.")
    return prepared
