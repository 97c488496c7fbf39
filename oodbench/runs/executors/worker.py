"""What happens inside a worker, whether it is a process of this machine or one of Ray's.

A worker is sent a `Worker` once, and then methods to call on it. Scores go through the run directory, and only the
rows that have stopped come back.
"""

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oodbench import cores, pickling, progress
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.threads import cell_threads
from oodbench.errors import is_full_disk
from oodbench.files.atomic import cache_dir
from oodbench.runs.cells.chunks import Chunk, chunks_of, scored_sets
from oodbench.runs.cells.contents import FittedCell
from oodbench.runs.cells.runner import CellRunner, Stop
from oodbench.runs.cells.shared_passes import expect_samples
from oodbench.runs.executors.relay import Sender
from oodbench.runs.experiment.backbones import BackboneReplica
from oodbench.runs.planning.plan import Cell, Group

Positions = tuple[int, ...]  # of the cells of one group, among the worker's
Stopped = dict[str, Stop]  # by the row's name

_installed: dict[str, "Worker"] = {}  # this process's one worker, by its token


class Worker:
    """A runner with the cells that it may be asked for. A cell is large, so the methods take its position."""

    def __init__(self, runner: CellRunner, cells: Sequence[Cell], device: str) -> None:
        self.runner = runner
        self.cells = cells
        self.device = device
        self.display: progress.Display | None = None
        self.token = uuid.uuid4().hex
        self._working_directory = Path.cwd()
        self._cache = cache_dir().resolve()
        self._latest_fit: dict[Positions, list[FittedCell]] = {}

    def positions(self, group: Group) -> Positions:
        """Returns what stands for these cells in a call."""
        return tuple(self.cells.index(cell) for cell in group)

    def settle_in(self) -> None:
        """Gives this process the sender's working directory and cache, and the runner this process's device."""
        os.chdir(self._working_directory)
        os.environ["OODBENCH_CACHE"] = str(self._cache)
        backbones = self.runner.backbones
        sent = backbones.accelerator
        backbones.accelerator = Accelerator(self.device, sent.precision, sent.batch_size, sent.compile)

    def prepare_backbone(self, position: int, replica: BackboneReplica, chunk: Chunk | None = None) -> None:
        """Trains or loads a backbone, and passes one chunk through it. A failure shows when a cell needs it."""
        fold = self.runner.plan.fold_of(self.cells[position])
        try:
            extractor = self.runner.backbones.extractor(replica, fold)
            if chunk:
                expect_samples(self.runner.plan, extractor)
                extractor.fill_cache(chunk.of(scored_sets(fold)[chunk.set_name]), chunk.set_name)
        except Exception as error:
            if is_full_disk(error):
                raise

    def still_holds(self, position: int) -> bool:
        """Returns whether the cell's stored fit gives its stored scores."""
        return self.runner.still_holds(self.cells[position])

    def start(self, group: Positions) -> tuple[Stopped, list[Chunk]]:
        """Fits. If other workers can share the scoring, returns its chunks; otherwise it finishes the cells."""
        fitted_cells = self._fit(group)
        shared: list[Chunk] = []
        if fitted_cells and fitted_cells[0].fitted.cached:
            fold = self.runner.plan.fold_of(fitted_cells[0].cell)
            for name, samples in scored_sets(fold).items():
                chunks = chunks_of(name, samples)
                if len(chunks) > 1:
                    shared += chunks
        if not shared:
            self.finish(group)
        return self.runner.stopped, shared

    def score_chunk(self, group: Positions, chunk: Chunk) -> None:
        """Scores and stores one chunk. A failure shows when `finish` tries the chunk again."""
        fitted_cells = self._fit(group)
        if fitted_cells:
            with suppress(Exception):
                self.runner.chunked_set(fitted_cells, chunk.set_name).score_chunk(chunk, range(len(fitted_cells)))

    def finish(self, group: Positions) -> Stopped:
        """Does all that is left to do for these cells."""
        self.runner.finish(self._fit(group))
        self._latest_fit.clear()
        return self.runner.stopped

    def _fit(self, group: Positions) -> list[FittedCell]:
        if group not in self._latest_fit:
            self._latest_fit.clear()
            self._latest_fit[group] = self.runner.fit([self.cells[position] for position in group])
        return self._latest_fit[group]


def install(token: str, packed: bytes) -> None:
    """Unpacks a `Worker` in this process, unless it is here already. So its backbones stay loaded between calls."""
    if token not in _installed:
        worker = pickling.unpack(packed)
        worker.settle_in()
        _installed.clear()
        _installed[token] = worker


def join_team(token: str, packed: bytes, team: cores.Team, number: int, progress_file: Path | None) -> None:
    """Installs a `Worker` as one of this machine's team. It reports its progress to the file, if there is one."""
    cores.join(team, number)
    install(token, packed)
    _installed[token].display = Sender(progress_file) if progress_file else None


def call(method: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a method of `Worker` on the one that is installed in this process."""
    (worker,) = _installed.values()
    with progress.shown_on(worker.display), cell_threads(worker.runner.backbones.accelerator.device):
        return method(worker, *arguments)


def too_slow(time_limit: float | None) -> str:
    """Returns the reason that a row shows when its worker was ended at the time limit."""
    return f"it passed the time limit of {time_limit:g} s"
