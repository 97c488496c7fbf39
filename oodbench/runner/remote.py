"""A run's work as another process sees it. Results go through the run directory; only failures come back."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oodbench import progress, shipping
from oodbench.engine.scorer import Scorer
from oodbench.errors import is_full_disk
from oodbench.runner import chunks
from oodbench.runner.execute import Executor, Group, Job, sets_of
from oodbench.runner.plan import Cell
from oodbench.store.files import cache_dir

Ended = dict[int, tuple[str, str]]  # by a cell's position: why its row failed, and why it was skipped
Chunk = tuple[str, int]  # a set and a start

_present: dict[str, "Work"] = {}


@dataclass
class Work:
    """Methods take cells by their positions in `cells`."""

    executor: Executor
    cells: Sequence[Cell]
    device: str | None
    shown: bool
    folder: Path = field(default_factory=Path.cwd)
    cache: Path = field(default_factory=lambda: cache_dir().resolve())
    _fitted: tuple[Sequence[int], list[Job]] = field(default_factory=lambda: ([], []))

    def positions(self, group: Group) -> list[int]:
        return [next(index for index, other in enumerate(self.cells) if other is cell) for cell in group]

    def record(self, ended: Ended) -> None:
        """On the side that sent the work."""
        for position, (failure, skipped) in ended.items():
            row = self.cells[position].row
            row.failure, row.skipped = row.failure or failure, row.skipped or skipped

    def fail(self, group: Group, reason: str) -> None:
        for cell in group:
            cell.row.failure = reason
            progress.say(f"  {cell.title} failed: {reason}")

    def arrive(self) -> None:
        os.chdir(self.folder)
        os.environ["OODBENCH_CACHE"] = str(self.cache)
        backbones = self.executor.planner.backbones
        sent = backbones.scorer
        backbones.scorer = Scorer(self.device, sent.precision, sent.batch_size, sent.compile)

    def backbone(self, position: int, member: int, chunk: Chunk | None = None) -> None:
        """Trains or loads it, and passes one chunk through it. A failure shows when a cell needs it."""
        planner, cell = self.executor.planner, self.cells[position]
        fold = planner.folds[cell.fold]
        try:
            feed = planner.backbones.feed(planner.members(cell.row, cell.row.detector, cell.seed)[member], fold)
            if chunk:
                feed.fill(sets_of(fold)[chunk[0]][chunk[1] : chunk[1] + chunks.SAMPLES], chunk[0])
        except Exception as error:
            if is_full_disk(error):
                raise

    def start(self, group: Sequence[int]) -> tuple[Ended, list[Chunk]]:
        """Fits. If other processes can share the scoring, returns its chunks; otherwise it finishes the cells."""
        jobs, fold = self._jobs(group), self.executor.planner.folds[self.cells[group[0]].fold]
        long = {name: samples for name, samples in sets_of(fold).items() if len(samples) > chunks.SAMPLES}
        if long and jobs and jobs[0].fitted.cached:
            return self._ended(group), [(name, start) for name in long for start in chunks.starts(long[name])]
        return self.finish(group), []

    def chunk(self, group: Sequence[int], chunk: Chunk) -> None:
        """A failure shows when `finish` tries the chunk again."""
        if jobs := self._jobs(group):
            with suppress(Exception):
                self.executor.chunks(jobs, chunk[0]).score_one(chunk[1], range(len(jobs)))

    def finish(self, group: Sequence[int]) -> Ended:
        self.executor.finish(self._jobs(group))
        self._fitted = [], []
        return self._ended(group)

    def _jobs(self, group: Sequence[int]) -> list[Job]:
        if self._fitted[0] != group:
            self._fitted = [], []
            self._fitted = group, self.executor.fit([self.cells[position] for position in group])
        return self._fitted[1]

    def _ended(self, group: Sequence[int]) -> Ended:
        return {position: (self.cells[position].row.failure, self.cells[position].row.skipped) for position in group}


def call(token: str, packed: bytes | None, method: str, *arguments: Any) -> Any:
    """A method of the work that `token` names. A process unpacks it once, and so keeps its backbones loaded."""
    if token not in _present:
        assert packed is not None
        work = shipping.unpack(packed)
        work.arrive()
        _present.clear()
        _present[token] = work
    with progress.shown(_present[token].shown):
        return getattr(_present[token], method)(*arguments) if method else None
