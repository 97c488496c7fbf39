"""The models of a station: the bundle that it was started with, and the updates that were accepted on the page."""

import json
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from oodbench import progress
from oodbench.errors import InputError
from oodbench.files.atomic import atomic
from oodbench.line import clock
from oodbench.line.judging.bundle import Bundle, load
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.station import Station, record_model

# The allocator keeps freed memory for each thread, so loading in many threads would take more with each update.
_LOADING_THREAD = ThreadPoolExecutor(1)


@dataclass(frozen=True)
class BundleSource:
    """A bundle's file, with what it takes to load it."""

    file: Path
    plugins: Sequence[Path] = ()
    device: str | None = None

    def load(self) -> Bundle:
        return load(self.file, plugins=self.plugins, device=self.device)


@dataclass(frozen=True)
class Update:
    """A row of the log's `updates`."""

    model: str
    from_model: str
    time: str
    learnt: list[int]  # the numbers of its false alarms in the log


class Models:
    """Starts a station with the last update of a bundle that is in force, and changes its model while it runs."""

    def __init__(self, given: BundleSource, bundle: Bundle, log: VerdictLog, as_given: bool = False) -> None:
        """`bundle` is loaded from `given`. With `as_given` it is used itself, and its updates count as undone."""
        self._given = given
        self._given_model = bundle.model
        self._log = log
        self._folder = log.path.with_name(f"{log.path.stem}-models")
        if as_given:
            log.execute(
                "UPDATE updates SET undone = ? WHERE from_model = ? AND undone IS NULL", clock.now(), bundle.model
            )

        self.updates: list[Update] = []  # those in force, the oldest first
        self.family = [*(update.from_model for update in bundle.record.updates if update.from_model), bundle.model]
        rows = log.execute("SELECT model, from_model, time, learnt, undone FROM updates ORDER BY rowid")
        self._learnt_earlier = {number for row in rows if row[0] in self.family for number in json.loads(row[3])}
        for model, from_model, time, learnt, undone in rows:
            if from_model in self.family:
                self.family.append(model)
            if from_model == self.model and not undone:
                self.updates.append(Update(model, from_model, time, json.loads(learnt)))

        if self.updates:
            bundle.close()
            bundle = self._load_at_start()
        self.station = Station(bundle)

    @property
    def model(self) -> str:
        """The hash of the model in use."""
        return self.updates[-1].model if self.updates else self._given_model

    @property
    def learnt(self) -> set[int]:
        """The numbers of the false alarms that the model in use was taught."""
        return self._learnt_earlier.union(*(update.learnt for update in self.updates))

    def source_of(self, model: str) -> BundleSource:
        """Returns where one of the station's models is stored."""
        if model == self._given_model:
            return self._given
        return BundleSource(self._folder / f"{model}.ood", self._given.plugins, self._given.device)

    def take_over(self, file: Path, model: str, learnt: list[int]) -> None:
        """Stores an update of the model in use, which judges from the next part on. On failure, nothing changes."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with atomic(self.source_of(model).file) as partial, file.open("rb") as source, partial.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())  # before the log names it, in case the power fails
        bundle = self._load(model)
        with self.station.turn():
            update = Update(model, self.model, clock.now(), learnt)
            with self._log.transaction():
                record_model(self._log, bundle)
                self._log.execute(
                    "INSERT INTO updates VALUES (?, ?, ?, ?, NULL)", model, update.from_model, update.time, learnt
                )
            self.family.append(model)
            self.updates.append(update)
            self._replace_with(bundle)
        progress.say(f"The update {model} has taken over. It is stored as {self.source_of(model).file}.")

    def undo(self) -> None:
        """Has the model before the last update judge from the next part on."""
        update = self.updates[-1]
        bundle = self._load(update.from_model)
        with self.station.turn():
            with self._log.transaction():
                record_model(self._log, bundle)
                self._log.execute("UPDATE updates SET undone = ? WHERE model = ?", clock.now(), update.model)
            self.updates.pop()
            self._replace_with(bundle)
        progress.say(f"The update {update.model} is undone, and {bundle.model} judges again.")

    def _replace_with(self, bundle: Bundle) -> None:
        replaced = self.station.bundle
        self.station.bundle = bundle
        replaced.close()

    def _load_at_start(self) -> Bundle:
        try:
            bundle = self._load(self.model)
        except InputError as error:
            raise InputError(
                f"{self._given.file} was updated on the operator's page, and that update cannot be used: {error} "
                "Put its file back, or add --as-given to go on without it."
            ) from error
        progress.say(
            f"{self._given.file} was updated on the operator's page, so {self.source_of(self.model).file} judges in "
            "its place. The page can undo that, and so can --as-given."
        )
        return bundle

    def _load(self, model: str) -> Bundle:
        source = self.source_of(model)
        bundle = _LOADING_THREAD.submit(source.load).result()
        check_is_model(source.file, bundle.model, model)
        return bundle


def check_is_model(file: Path, found: str, expected: str) -> None:
    """Raises an error if a bundle's file was replaced by another."""
    if found != expected:
        raise InputError(f"{file} has been replaced: it holds the model {found}, and no longer {expected}.")
