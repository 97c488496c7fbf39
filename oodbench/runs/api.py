"""`oodbench.run`."""

import dataclasses
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from oodbench import progress
from oodbench.cache import entries
from oodbench.contract.backbone import Backbone
from oodbench.data.assembly import LoadedData
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.errors import InputError
from oodbench.files.atomic import locked
from oodbench.files.outputs import check_output
from oodbench.protocol.paths import locate
from oodbench.protocol.schema import Protocol
from oodbench.registry import Registry
from oodbench.report.api import Result, load_run, write_results
from oodbench.report.publishing import next_state
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells.logs import Logs
from oodbench.runs.dry_run import preview
from oodbench.runs.executors import cluster
from oodbench.runs.executors.inline import InlineExecutor
from oodbench.runs.executors.placement import Placement
from oodbench.runs.executors.worker import run_isolated
from oodbench.runs.experiment.entries import select
from oodbench.runs.experiment.loading import Experiment, data_folder, sources_of
from oodbench.runs.final import exportable
from oodbench.runs.final.final_cells import with_final_cells
from oodbench.runs.planning import disk, reuse
from oodbench.runs.planning.plan import Cell, Plan, about, make_plan, missing_weights, sharing_fits
from oodbench.runs.publishing.collect import write_run
from oodbench.runs.publishing.origin import hide_local_folders, write_origin
from oodbench.runs.request import Request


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
    executor: str | None = None,
    address: str | None = None,
    shard: str | None = None,
    time_limit: float | None = None,
    cell_cpus: float = 1,
    cell_gpus: float | None = None,
) -> Result:
    """Run a protocol (a file, a shipped name or a dict) and write its leaderboard.

    The arguments are the options of `oodbench run`; `overrides` maps dotted keys to values, as `--set` does.
    `detectors` adds rows: instances, names, or entries as in a protocol. `backbones` adds or replaces backbones.
    Bad input raises `InputError` before any training. A detector's failure does not raise: see `Result.failed`.
    Cells run in this process, unless `executor`, `address` or `time_limit` says otherwise.
    """
    start = time.monotonic()
    request = Request(protocol, profile, [only] if isinstance(only, str) else only, seeds, overrides or {}, plugins)
    if not executor and address:
        executor = "ray"
    elif not executor:
        executor = "inline" if time_limit is None else "process"
    if cell_gpus is None:
        on_gpu = device.startswith("cuda") if device and device != "auto" else torch.cuda.is_available()
        cell_gpus = int(executor == "ray" and on_gpu)
    placement = Placement(executor, address, shard, time_limit, cell_cpus, cell_gpus)
    with progress.shown(not quiet), entries.in_use():
        registry = Registry(plugins)
        for problem in registry.problems:
            progress.say(f"Warning: {problem}")
        loaded = request.load(registry, detectors)
        spec, sources = loaded.protocol, sources_of(registry, data_folder(data), offline)
        name = re.sub(r"[^\w.]+", "-", "-".join(filter(None, (spec.name, loaded.profile)))).lstrip(".")
        store = RunStore(Path(out).expanduser() if out else Path("runs") / name)
        accelerator = _accelerator(spec, placement, device, batch_size)
        try:
            logs = Logs(store.folder / "logs", spec.tensorboard)
            experiment = Experiment(
                spec, registry, sources, accelerator, request.instances, _wrapped(backbones or {}), store.folder
            )
            spec, chosen = experiment.protocol, select(experiment.rows, request.only)
            prepared = experiment.load_data(dry_run)
            if dry_run:
                return preview(experiment, prepared, chosen, store, logs, placement)
            plan = make_plan(spec, prepared.folds, chosen, experiment.backbones)
            plan = with_final_cells(plan, prepared, experiment.backbones)
            inline = InlineExecutor(plan, experiment.backbones, store, logs)
            mine = [cell for group in placement.share(sharing_fits(plan.cells)) for cell in group]
            reasons = reuse.to_compute(inline, mine, placement)
            todo = list(reasons)
            finals = _final_cells_to_compute(inline, mine, reasons, placement)
            for backbone, seed in {name: cell.seed for cell in todo for name in cell.row.backbones}.items():
                with about(f"backbones.{backbone}"):
                    experiment.backbones.check(backbone, prepared.folds[0], seed)
        except InputError as error:
            raise InputError(f"{loaded.origin}: {error}") from error
        check_output(store.folder, inputs=(locate(text, sources.data) for text in spec.data.paths()))
        store.claim(spec.name)
        if not store.earlier_rows():  # otherwise it stays that of the rows which the directory holds
            write_origin(store.folder, spec, sources.data)
        _announce(plan, prepared, reasons, "Ray" if executor == "ray" else accelerator.hardware())
        if todo:
            entries.say_disk_needed(disk.bytes_needed(plan, todo, experiment.backbones), "features, logits and scores")
        reuse.discard_stale(reasons | finals, store)
        plan = _execute(inline, [*todo, *finals], placement)
        with locked(store.folder / "cells" / "report"):
            if shard and (unfinished := _unfinished(plan, inline, placement)):
                return unfinished
            head = {
                "name": spec.name,
                "profile": loaded.profile,
                "command": "" if detectors or backbones else request.command(loaded.profile),
                "plugin_files": [exportable.plugin_file(Path(plugin), store.folder) for plugin in plugins],
                "notes": registry.problems,
                "seconds": time.monotonic() - start,
                "cells_run": len(todo),
            }
            whole = _with_finished(plan, experiment, inline, placement)
            whole = with_final_cells(whole, prepared, experiment.backbones)
            with next_state(store) as staged:
                write_run(dataclasses.replace(inline, plan=whole), prepared, head, staged)
                hide_local_folders(staged)
                write_results(staged, registry)
            write_origin(store.folder, spec, sources.data)
            return load_run(store.folder)


def _wrapped(backbones: Mapping[str, Backbone | torch.nn.Module]) -> dict[str, Backbone]:
    return {name: ModuleBackbone(module=b) if isinstance(b, torch.nn.Module) else b for name, b in backbones.items()}


def _accelerator(spec: Protocol, placement: Placement, device: str | None, batch_size: int | None) -> Accelerator:
    """On Ray this process only plans, and need not have the workers' GPUs."""
    if placement.executor != "ray":
        return Accelerator(device, spec.precision, batch_size, spec.compile)
    cluster.require_ray()
    if placement.gpus and torch.cuda.is_available():
        return Accelerator("cuda", spec.precision, batch_size, spec.compile)
    precision = "bf16" if placement.gpus and spec.precision == "auto" else spec.precision
    return Accelerator("cpu", precision, batch_size, spec.compile)


def _final_cells_to_compute(
    executor: InlineExecutor, mine: Sequence[Cell], reasons: Mapping[Cell, str], placement: Placement
) -> dict[Cell, str]:
    """A row's final cell goes to the shard that has its first cell, and is computed again whenever that one is."""
    plan = executor.plan
    finals = [cell for cell in plan.finals if plan.cells_of(cell.row)[0] in mine]
    stale = {cell: reasons[first] for cell in finals if (first := plan.cells_of(cell.row)[0]) in reasons}
    others = [cell for cell in finals if cell not in stale and executor.applies(cell)]
    return stale | reuse.to_compute(executor, others, placement)


def _execute(executor: InlineExecutor, todo: list[Cell], placement: Placement) -> Plan:
    """Computes these cells, and returns the plan with the reason on each row that stopped."""
    if placement.executor == "inline" or not todo:
        executor.run(todo)
    elif placement.executor == "ray":
        executor.backbones.unload()
        cluster.run_on_ray(executor, todo, placement)
    else:
        executor.backbones.unload()
        run_isolated(executor, todo, placement.time_limit)
    return executor.outcome()


def _unfinished(plan: Plan, inline: InlineExecutor, placement: Placement) -> Result | None:
    """Returns a shard's result, as long as other shards have cells left to compute."""
    cells = [cell for row in plan.rows if not row.skipped for cell in plan.cells_of(row)]
    left = [cell for cell in cells if not inline.store.read_cell(cell.key)]
    left = left or reuse.awaited(inline, cells, placement)  # another shard's cells may be there, but stale
    if not left:
        return None
    failed = [{"name": row.name, "status": "failed", "reason": row.failure} for row in plan.rows if row.failure]
    return Result(inline.store.folder, {"rows": failed, "cells_left": len(left)})


def _with_finished(plan: Plan, experiment: Experiment, inline: InlineExecutor, placement: Placement) -> Plan:
    """Adds the protocol's other rows that this directory holds whole, so that `--only` loses nothing."""
    rows, cells, earlier = {row.name: row for row in plan.rows}, plan.cells, inline.store.finished_rows()
    for row in experiment.rows:
        if row.name in rows:
            continue
        try:
            if missing := missing_weights(row, experiment.backbones):
                raise InputError(f"this machine lacks {missing[0]}")
            other = make_plan(plan.protocol, plan.folds, [row], experiment.backbones)
        except InputError as error:
            if row.name in earlier:
                progress.say(f"Warning: {row.name} is left off the leaderboard, though its cells are kept: {error}")
            continue
        whole = other.cells and all(inline.store.read_cell(cell.key) for cell in other.cells)
        if whole and not reuse.outdated(inline, other.cells, placement):
            rows[row.name], cells = other.rows[0], cells + other.cells
        elif row.name in earlier:
            progress.say(f"Warning: {row.name} is left off the leaderboard: its code, settings or data have changed.")
    return Plan(plan.protocol, plan.folds, tuple(rows[row.name] for row in experiment.rows if row.name in rows), cells)


def _announce(plan: Plan, prepared: LoadedData, reasons: Mapping[Cell, str], hardware: str) -> None:
    for name, reason in prepared.not_run.items():
        progress.say(f"The optional set {name} is not run: {reason}")
    for warning in prepared.warnings:
        progress.say(f"Warning: {warning}")
    for note in dict.fromkeys(prepared.notes):
        progress.say(f"Note: {note}")
    for name, reason in {cell.row.name: reason for cell, reason in reasons.items() if reason != reuse.NEW}.items():
        progress.say(f"{name} is computed again ({reason}).")
    progress.say(f"{plan.protocol.name}: {len(reasons)} of {len(plan.cells)} cells to run on {hardware}")
