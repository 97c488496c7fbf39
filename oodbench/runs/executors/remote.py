"""A run's work as another process sees it. Results go through the run directory; only failures come back."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oodbench import pickling, progress
from oodbench.engine.accelerator import Accelerator
from oodbench.errors import is_full_disk
from oodbench.files.atomic import cache_dir
from oodbench.runs.cells import chunks
from oodbench.runs.executors.inline import InlineExecutor, Job, Stop, sets_of
from oodbench.runs.planning.plan import Cell, Group

Ended = dict[int, Stop]  # by a cell's position
Chunk = tuple[str, int]  # a set and a start

_present: dict[str, "WorkerState"] = {}


@dataclass
class WorkerState:
    """Methods take cells by their positions in `cells`."""

    executor: InlineExecutor
    cells: Sequence[Cell]
    device: str | None
    shown: bool
    folder: Path = field(default_factory=Path.cwd)
    cache: Path = field(default_factory=lambda: cache_dir().resolve())
    _fitted: dict[tuple[int, ...], list[Job]] = field(default_factory=dict)  # the latest group alone

    def positions(self, group: Group) -> list[int]:
        return [next(index for index, other in enumerate(self.cells) if other is cell) for cell in group]

    def record(self, ended: Ended) -> None:
        """Tells the side that sent the work which rows a worker has stopped."""
        for position, why in ended.items():
            if any(why):
                self.executor.stop(self.cells[position], Stop(*why))

    def fail(self, group: Group, reason: str) -> None:
        for cell in group:
            self.executor.stop(cell, Stop(failure=reason))
            progress.say(f"  {cell.title} failed: {reason}")

    def arrive(self) -> None:
        os.chdir(self.folder)
        os.environ["OODBENCH_CACHE"] = str(self.cache)
        backbones = self.executor.backbones
        sent = backbones.accelerator
        backbones.accelerator = Accelerator(self.device, sent.precision, sent.batch_size, sent.compile)

    def backbone(self, position: int, member: int, chunk: Chunk | None = None) -> None:
        """Trains or loads a backbone, and passes one chunk through it. A failure shows when a cell needs it."""
        executor, cell = self.executor, self.cells[position]
        fold = executor.plan.fold_of(cell)
        try:
            extractor = executor.backbones.extractor(executor.members(cell)[member], fold)
            if chunk:
                name, start = chunk
                extractor.fill_cache(sets_of(fold)[name][start : start + chunks.SAMPLES], name)
        except Exception as error:
            if is_full_disk(error):
                raise

    def still_holds(self, position: int) -> bool:
        return self.executor.still_holds(self.cells[position])

    def start(self, group: Sequence[int]) -> tuple[Ended, list[Chunk]]:
        """Fits. If other processes can share the scoring, returns its chunks; otherwise it finishes the cells."""
        jobs, fold = self._jobs(group), self.executor.plan.fold_of(self.cells[group[0]])
        long = {name: samples for name, samples in sets_of(fold).items() if len(samples) > chunks.SAMPLES}
        if long and jobs and jobs[0].fitted.cached:
            return self._ended(group), [(name, start) for name in long for start in chunks.starts(long[name])]
        return self.finish(group), []

    def chunk(self, group: Sequence[int], chunk: Chunk) -> None:
        """Scores one chunk. A failure shows when `finish` tries the chunk again."""
        if jobs := self._jobs(group):
            with suppress(Exception):
                name, start = chunk
                self.executor.chunks(jobs, name).score_one(start, range(len(jobs)))

    def finish(self, group: Sequence[int]) -> Ended:
        self.executor.finish(self._jobs(group))
        self._fitted.clear()
        return self._ended(group)

    def _jobs(self, group: Sequence[int]) -> list[Job]:
        if tuple(group) not in self._fitted:
            self._fitted.clear()
            self._fitted[tuple(group)] = self.executor.fit([self.cells[position] for position in group])
        return self._fitted[tuple(group)]

    def _ended(self, group: Sequence[int]) -> Ended:
        return {position: self.executor.stopped.get(self.cells[position].row.name, Stop()) for position in group}


def call(token: str, packed: bytes | None, method: str, *arguments: Any) -> Any:
    """Calls a method of the work that `token` names. A process unpacks it once, and so keeps its backbones loaded."""
    if token not in _present:
        assert packed is not None
        work = pickling.unpack(packed)
        work.arrive()
        _present.clear()
        _present[token] = work
    with progress.shown(_present[token].shown):
        return getattr(_present[token], method)(*arguments) if method else None
