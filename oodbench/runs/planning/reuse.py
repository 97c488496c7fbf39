"""Decides which finished cells still hold, and says why the others must be computed.

A cell is reused if the run directory has a file under its key, and its stored fit gives the scores in that file.
Cells of users' code are never reused: see `experiment/trust.py`.
"""

from collections.abc import Mapping, Sequence

from oodbench.cache.identity import is_built_in
from oodbench.run_directory.store import RunStore
from oodbench.runs.cells import replay
from oodbench.runs.cells.runner import CellRunner
from oodbench.runs.executors.placement import Placement
from oodbench.runs.executors.process import replay_in_worker
from oodbench.runs.experiment.backbones import Backbones
from oodbench.runs.experiment.trust import learns_in_every_run
from oodbench.runs.planning.plan import Cell

NEW = "it has not been run"
BEHAVES_DIFFERENTLY = "it does not give its stored scores again"
USERS_CODE = "code that is not built in is fitted in every run"

Reasons = dict[Cell, str]  # the cells that must be computed, each with the reason


def to_compute(runner: CellRunner, cells: Sequence[Cell], placement: Placement) -> Reasons:
    """Returns those of the cells that cannot be reused, in their order. Deletes nothing."""
    users_cells, built_in_cells = _split_by_code(cells, runner.backbones)
    reasons = outdated(runner, built_in_cells, placement)
    for cell in users_cells:
        reasons[cell] = USERS_CODE if runner.store.read_cell(cell.key) else NEW
    return {cell: reasons[cell] for cell in cells if cell in reasons}


def finals_to_compute(runner: CellRunner, cells: Sequence[Cell], reasons: Reasons, placement: Placement) -> Reasons:
    """Returns the final cells that cannot be reused, given the `reasons` that `to_compute` gave for `cells`.

    A row's final cell goes to the shard that has its first cell, and is computed again whenever that one is.
    """
    with_their_first = {}
    to_check = []
    for final in runner.plan.finals:
        first = runner.plan.cells_of(final.row)[0]
        if first in reasons:
            with_their_first[final] = reasons[first]
        elif first in cells and runner.applies(final):
            to_check.append(final)
    return with_their_first | to_compute(runner, to_check, placement)


def outdated(runner: CellRunner, cells: Sequence[Cell], placement: Placement) -> Reasons:
    """Returns the cells that are missing, or whose stored fit does not give their scores.

    Unlike `to_compute`, this accepts the earlier cells of users' code. It is for rows that were not asked to run.
    """
    store = runner.store
    finished = {cell for cell in cells if store.read_cell(cell.key)}
    replayed = [cell for cell in cells if cell in finished and _must_replay(cell, runner.backbones)]
    holds = dict(zip(replayed, _replay(runner, replayed, placement), strict=True))
    published_keys = _published_keys(store)
    reasons = {}
    for cell in cells:
        if cell not in finished:
            reasons[cell] = _what_changed(cell, store, published_keys.get((cell.row.name, cell.seed, cell.fold)))
        elif not holds.get(cell, True):
            reasons[cell] = BEHAVES_DIFFERENTLY
    return reasons


def awaited(runner: CellRunner, cells: Sequence[Cell], placement: Placement) -> list[Cell]:
    """Returns cells that another shard has yet to compute: the missing ones, or else those that are there but stale.

    Users' code is fitted again in every run. If some of its cells are newer than run.json and some are older, such a
    run is under way, and the older ones are still to come.
    """
    missing = [cell for cell in cells if not runner.store.read_cell(cell.key)]
    if missing:
        return missing
    users_cells, built_in_cells = _split_by_code(cells, runner.backbones)
    older = [cell for cell in users_cells if _is_published(cell, runner.store)]
    if 0 < len(older) < len(users_cells):
        return older
    return list(outdated(runner, built_in_cells, placement))


def discard_stale(reasons: Mapping[Cell, str], store: RunStore) -> None:
    """Deletes stale cells, and then their fits. The other order could leave a stale cell that nothing can detect."""
    for cell, reason in reasons.items():
        if reason in (BEHAVES_DIFFERENTLY, USERS_CODE):
            store.delete_cell(cell.key)
        if reason == BEHAVES_DIFFERENTLY:
            replay.discard(cell)


def _split_by_code(cells: Sequence[Cell], backbones: Backbones) -> tuple[list[Cell], list[Cell]]:
    """Returns the cells in which users' code learns, and the others."""
    users_cells = []
    built_in_cells = []
    for cell in cells:
        components = [*cell.row.detectors, *(backbones.declared[name] for name in cell.row.backbones)]
        if any(map(learns_in_every_run, components)):
            users_cells.append(cell)
        else:
            built_in_cells.append(cell)
    return users_cells, built_in_cells


def _must_replay(cell: Cell, backbones: Backbones) -> bool:
    """Returns whether the cell holds only if it passes the replay. Otherwise its key alone decides."""
    networks = [backbones.declared[name] for name in cell.row.backbones]
    if any(map(learns_in_every_run, networks)):  # it would have to be trained first
        return False
    if replay.file_of(cell).is_file():
        return True
    if any(map(learns_in_every_run, cell.row.detectors)):
        return False
    # A user's network may change under the same key. Without the file the replay fails, and the cell is computed again.
    return not all(map(is_built_in, networks))


def _replay(runner: CellRunner, cells: Sequence[Cell], placement: Placement) -> list[bool]:
    """A replay runs detectors' code, so it is done in a worker whenever the cells themselves would be."""
    if placement.executor == "inline" or not cells:
        return [runner.still_holds(cell) for cell in cells]
    return replay_in_worker(runner, cells, placement.time_limit)


def _is_published(cell: Cell, store: RunStore) -> bool:
    record = store.folder / "run.json"
    return record.is_file() and store.cell_file(cell.key).stat().st_mtime_ns <= record.stat().st_mtime_ns


def _published_keys(store: RunStore) -> dict[tuple[str, int, int], str]:
    """Returns the key of each cell in run.json, by its row, seed and fold."""
    return {(row.name, cell.seed, cell.fold): cell.key for row in store.earlier_rows() for cell in row.cells}


def _what_changed(cell: Cell, store: RunStore, published_key: str | None) -> str:
    """Returns why there is no file under the cell's key."""
    if not published_key:
        return NEW
    if published_key == cell.key:
        return "its file is missing or damaged"
    stored = store.read_cell(published_key)
    then = stored[1].get("made_from", {}) if stored else {}
    changed = [name for name, value in cell.keys.made_from.items() if then.get(name, value) != value]
    return f"changed: {', '.join(changed) or 'oodbench itself'}"
