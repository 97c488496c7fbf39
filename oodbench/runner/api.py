"""`oodbench.run`."""

import functools
import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from oodbench import progress
from oodbench.contract.backbone import Backbone
from oodbench.data.assembly import Prepared, prepare
from oodbench.data.locating import Locating
from oodbench.data.sources import Sources
from oodbench.engine.modules import ModuleBackbone
from oodbench.engine.scorer import Scorer
from oodbench.errors import InputError
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry
from oodbench.report.api import Result, write_report
from oodbench.runner import rows as row_tools
from oodbench.runner.backbones import Backbones
from oodbench.runner.collect import collect
from oodbench.runner.execute import Executor
from oodbench.runner.identity import Identities
from oodbench.runner.logs import Logs
from oodbench.runner.plan import Cell, Planner, about
from oodbench.runner.request import Request, check_names
from oodbench.runner.rows import Row
from oodbench.store.files import cache_dir
from oodbench.store.run import RunStore


def run(
    protocol: str | Path | Mapping[str, Any],
    *,
    profile: str | None = None,
    only: Sequence[str] | str | None = None,
    seeds: Sequence[int] | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
    detectors: Sequence[Any] = (),
    backbones: Mapping[str, Backbone | torch.nn.Module] | None = None,
    data: str | Path | None = None,
    out: str | Path | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    offline: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Result:
    """Run a protocol (a file, a shipped name or a dict) and write its leaderboard.

    The arguments are the options of `oodbench run`; `overrides` maps dotted keys to values, as `--set` does.
    `detectors` adds rows: instances, names, or entries as in a protocol. `backbones` adds or replaces backbones.
    Bad input raises `InputError` before any training. A detector's failure does not raise: see `Result.failed`.
    """
    start = time.monotonic()
    data = Path(data or os.environ.get("OODBENCH_DATA") or cache_dir() / "data").expanduser()
    offline = offline or os.environ.get("OODBENCH_OFFLINE", "").lower() in ("1", "true", "yes")
    request = Request(protocol, profile, [only] if isinstance(only, str) else only, seeds, overrides or {}, plugins)
    with progress.shown(not quiet):
        registry = Registry(plugins)
        for problem in registry.problems:
            progress.say(f"Warning: {problem}")
        loaded = request.load(registry, detectors)
        spec = loaded.protocol
        name = re.sub(r"[^\w.]+", "-", "-".join(filter(None, (spec.name, loaded.profile)))).lstrip(".")
        store = RunStore(Path(out).expanduser() if out else Path("runs") / name)
        scorer = Scorer(device, spec.precision, batch_size, spec.compile)
        try:
            check_names(spec, registry)
            logs = Logs(store.folder / "logs", spec.tensorboard)
            declared = row_tools.build_backbones(spec, registry, data) | _wrapped(backbones or {})
            rows = row_tools.expand(spec, registry, data, declared, request.instances)
            chosen = row_tools.select(rows, request.only)
            locating = None
            if spec.locator and spec.data.table and spec.data.table.boxes == "detected":
                locator = row_tools.build_locator(spec.locator, registry, data)
                locating = Locating(locator, lambda: Identities().of(locator), str(scorer.device), spec.data.seed)
            prepared = prepare(spec, sources_of(registry, data, offline), dry_run, locating)
            planner = Planner(
                spec, prepared.folds, Backbones(declared, spec.input.shape, scorer, Identities(), offline)
            )
            if dry_run:
                return _dry_run(planner, prepared, chosen, store)
            planned = _plan(planner, rows, chosen, store)
            todo = [cell for _, cells in planned for cell in cells if not store.read_cell(cell.key)]
            for backbone in dict.fromkeys(name for cell in todo for name in cell.row.backbones):
                with about(f"backbones.{backbone}"):
                    planner.backbones.check(backbone, prepared.folds[0])
        except InputError as error:
            raise InputError(f"{loaded.origin}: {error}") from error
        store.claim(spec.name)
        _announce(spec, prepared, planned, todo, scorer)
        Executor(planner, store, logs).run(todo)
        command = "" if detectors or backbones else request.command(loaded.profile)
        head = {"name": spec.name, "profile": loaded.profile, "command": command, "notes": registry.problems}
        collect(store, planner, prepared, planned, head | {"seconds": time.monotonic() - start, "cells_run": len(todo)})
        return write_report(store.folder, registry, reuse=True)


def _wrapped(backbones: Mapping[str, Backbone | torch.nn.Module]) -> dict[str, Backbone]:
    return {name: ModuleBackbone(module=b) if isinstance(b, torch.nn.Module) else b for name, b in backbones.items()}


def sources_of(registry: Registry, data: Path, offline: bool) -> Sources:
    datasets, formats = (
        {name: functools.partial(registry.load, kind, name) for name in registry.offers[kind]}
        for kind in ("datasets", "formats")
    )
    return Sources(data, offline, datasets, formats)


def _plan(planner: Planner, rows: list[Row], chosen: list[Row], store: RunStore) -> list[tuple[Row, list[Cell]]]:
    """The chosen rows, and those others that this directory already holds whole, so that `--only` loses nothing."""
    planned = []
    for row in rows:
        if any(row is other for other in chosen):
            planned.append((row, planner.cells(row)))
        elif (store.folder / "cells").is_dir() and not planner.downloads(row):
            try:
                cells = planner.cells(row)
            except InputError:
                continue
            if cells and all(store.read_cell(cell.key) for cell in cells):
                planned.append((row, cells))
    return planned


def _announce(
    protocol: Protocol, prepared: Prepared, planned: list[tuple[Row, list[Cell]]], todo: list[Cell], scorer: Scorer
) -> None:
    for name, reason in prepared.not_run.items():
        progress.say(f"The optional set {name} is not run: {reason}")
    for note in dict.fromkeys(prepared.notes):
        progress.say(f"Note: {note}")
    total = sum(len(cells) for _, cells in planned)
    progress.say(f"{protocol.name}: {len(todo)} of {total} cells to run on {scorer.hardware()}")


def _dry_run(planner: Planner, prepared: Prepared, rows: list[Row], store: RunStore) -> Result:
    downloads = [f"{name} ({archive.megabytes:,.0f} MB)" for name, archive in prepared.downloads.items()]
    listed = []
    for row in rows:
        weights = planner.downloads(row)
        downloads += weights
        cells = [] if weights or prepared.downloads else planner.cells(row)
        cached = {(cell.seed, cell.fold) for cell in cells if store.read_cell(cell.key)}
        problem = f"failed: {row.failure}" if row.failure else f"skipped: {row.skipped}" if row.skipped else ""
        listed += [
            (row.name, seed, fold, problem or ("cached" if (seed, fold) in cached else "to run"))
            for seed in row.seeds
            for fold in range(planner.protocol.data.fold_count)
        ]
    return Result(
        store.folder,
        record={"not_run": list(prepared.not_run)},
        cells=pd.DataFrame(listed, columns=["detector", "seed", "fold", "status"]),
        downloads=list(dict.fromkeys(downloads)),
    )
