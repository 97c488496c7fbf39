"""Decides which finished cells still hold, and says why the others must be computed."""

from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor

from oodbench import pickling
from oodbench.cache.identity import is_built_in
from oodbench.processes import subprocess
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells import replay
from oodbench.runs.executors import remote
from oodbench.runs.executors.inline import InlineExecutor
from oodbench.runs.executors.placement import Placement
from oodbench.runs.planning.plan import Cell

NEW = "it has not been run"
BEHAVES_DIFFERENTLY = "it does not give its stored scores again"
USERS_CODE = "code that is not built in is fitted in every run"


def to_compute(executor: InlineExecutor, cells: Sequence[Cell], placement: Placement) -> dict[Cell, str]:
    """Returns the cells that cannot be reused, each with the reason. Deletes nothing."""
    users = {cell for cell in cells if executor.backbones.runs_users_code(cell.row)}
    reasons = outdated(executor, [cell for cell in cells if cell not in users], placement)
    for cell in users:
        reasons[cell] = USERS_CODE if executor.store.read_cell(cell.key) else NEW
    return {cell: reasons[cell] for cell in cells if cell in reasons}


def outdated(executor: InlineExecutor, cells: Sequence[Cell], placement: Placement) -> dict[Cell, str]:
    """Returns the cells that are missing, or whose stored fit does not give their scores, each with the reason.

    Unlike `to_compute`, this accepts the earlier cells of users' code. It is for rows that were not asked to run.
    """
    store = executor.store
    finished = {cell for cell in cells if store.read_cell(cell.key)}
    replayable = [cell for cell in cells if cell in finished and _can_replay(executor, cell)]
    holds = dict(zip(replayable, _replay(executor, replayable, placement), strict=True))
    earlier = {(row.name, cell.seed, cell.fold): cell.key for row in store.earlier_rows() for cell in row.cells}
    reasons = {}
    for cell in cells:
        if not holds.get(cell, True):
            reasons[cell] = BEHAVES_DIFFERENTLY
        elif cell not in finished:
            reasons[cell] = _what_changed(cell, store, earlier.get((cell.row.name, cell.seed, cell.fold)))
    return reasons


def awaited(executor: InlineExecutor, cells: Sequence[Cell], placement: Placement) -> list[Cell]:
    """Returns those of a run's finished cells that another shard has yet to compute again.

    Users' code is fitted again in every run. If some of its cells are newer than run.json and some are older, such a
    run is under way, and the older ones are still to come.
    """
    users = [cell for cell in cells if executor.backbones.runs_users_code(cell.row)]
    older = [cell for cell in users if _is_published(cell, executor.store)]
    if 0 < len(older) < len(users):
        return older
    return list(outdated(executor, [cell for cell in cells if cell not in users], placement))


def _is_published(cell: Cell, store: RunStore) -> bool:
    record = store.folder / "run.json"
    file = store.folder / "cells" / f"{cell.key}.safetensors"
    return record.is_file() and file.stat().st_mtime_ns <= record.stat().st_mtime_ns


def discard_stale(reasons: Mapping[Cell, str], store: RunStore) -> None:
    """The cell goes first, so that a kill cannot leave it without the evidence against it."""
    for cell, reason in reasons.items():
        if reason in (BEHAVES_DIFFERENTLY, USERS_CODE):
            store.delete_cell(cell.key)
        if reason == BEHAVES_DIFFERENTLY:
            replay.discard(cell)


def _can_replay(executor: InlineExecutor, cell: Cell) -> bool:
    """Returns whether the cell must pass the replay. Otherwise its key alone decides.

    A user's network may change while its key stays the same. So without a replay file, its cells are computed again.
    """
    backbones = [executor.backbones.declared[name] for name in cell.row.backbones]
    if any(map(executor.backbones.is_users, backbones)):  # it would have to be trained first
        return False
    if replay.file_of(cell).is_file():
        return True
    return not executor.backbones.runs_users_code(cell.row) and not all(map(is_built_in, backbones))


def _replay(executor: InlineExecutor, cells: Sequence[Cell], placement: Placement) -> list[bool]:
    """Runs detectors' code, and so does it in a worker whenever the cells themselves would run in one."""
    if placement.executor == "inline" or not cells:
        return [executor.still_holds(cell) for cell in cells]
    work = remote.WorkerState(executor, cells, str(executor.backbones.accelerator.device), shown=False)
    results: list[bool] = []
    while len(results) < len(cells):
        with subprocess() as process:
            process.submit(remote.call, "", pickling.pack(work), "").result()
            try:
                for position in range(len(results), len(cells)):
                    limit = placement.time_limit and placement.time_limit + 60  # which leaves time to load a backbone
                    results.append(process.submit(remote.call, "", None, "still_holds", position).result(limit))
            except (TimeoutError, BrokenExecutor):
                results.append(False)
    return results


def _what_changed(cell: Cell, store: RunStore, earlier_key: str | None) -> str:
    if not earlier_key:
        return NEW
    if earlier_key == cell.key:
        return "its file is missing or damaged"
    stored = store.read_cell(earlier_key)
    then = stored[1].get("made_from", {}) if stored else {}
    changed = [name for name, value in cell.made_from.items() if then.get(name, value) != value]
    return f"changed: {', '.join(changed) or 'oodbench itself'}"
