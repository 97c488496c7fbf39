"""The models of a station: the bundle that it was started with, and the updates that were accepted on the page."""

import json
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from oodbench import progress
from oodbench.errors import InputError
from oodbench.files.atomic import atomic
from oodbench.line import clock
from oodbench.line.judging.bundle import Bundle, load
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.station import Station, record_model
from oodbench.wording import join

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


class Update(NamedTuple):
    """A row of the log's `updates`."""

    model: str
    from_model: str
    time: str
    learnt: list[int]  # the numbers of its false alarms in the log
    undone: str | None = None  # the time


class Models:
    """Starts a station with the last update of a bundle that is in force, and changes its model while it runs."""

    def __init__(self, given: BundleSource, bundle: Bundle, log: VerdictLog, as_given: bool = False) -> None:
        """`bundle` is loaded from `given`. With `as_given` it is used itself, and its updates count as undone."""
        self._given = given
        self._given_model = bundle.model
        self._log = log
        self._folder = log.path.with_name(f"{log.path.stem}-models")
        self._copy_of_given = self._folder / "given" / f"{bundle.model}.ood"
        if as_given:
            self._undo_all()
        self.updates = self._in_force()

        # The family is the models whose verdicts the page shows: this one, what it was made from, and their updates.
        ancestors = [update.from_model for update in bundle.record.updates if update.from_model]
        self.family = [*ancestors, bundle.model]
        recorded = self._recorded()
        self._learnt_earlier = {number for one in recorded if one.model in self.family for number in one.learnt}
        for update in recorded:
            if update.from_model in self.family:
                self.family.append(update.model)

        self._mention_updates_of_an_earlier_log()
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

    def steps_to_forget(self, numbers: Sequence[int]) -> int | None:
        """Returns how many updates must be undone to forget these false alarms, or None if that cannot do it."""
        if self._learnt_earlier.intersection(numbers):
            return None
        have_taught = [bool(set(update.learnt).intersection(numbers)) for update in self.updates]
        return len(have_taught) - have_taught.index(True) if any(have_taught) else None

    def source_of(self, model: str) -> BundleSource:
        """Returns where one of the station's models is stored."""
        if model != self._given_model:
            return replace(self._given, file=self._folder / f"{model}.ood")
        return replace(self._given, file=self._copy_of_given) if self._copy_of_given.exists() else self._given

    def take_over(self, file: Path, model: str, learnt: list[int]) -> None:
        """Stores an update of the model in use, which judges from the next part on. On failure, nothing changes."""
        stored = self.source_of(model).file
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if not self.updates and not self._copy_of_given.exists():
            self._keep_given()
        _copy_to_disk(file, stored)
        try:
            self._put_in_force(Update(model, self.model, clock.now(), learnt))
        finally:
            if self.model != model:
                stored.unlink()
        progress.say(f"The update {model} has taken over. It is stored as {stored}.")

    def undo(self) -> None:
        """Has the model before the last update judge from the next part on."""
        update = self.updates[-1]
        bundle = self._load(update.from_model)
        with self.station.turn():
            with self._log.transaction():
                self._check_log_agrees()
                record_model(self._log, bundle)
                self._record_undoing(update)
            self.updates.pop()
            self._replace_with(bundle)
        progress.say(f"The update {update.model} is undone, and {bundle.model} judges again.")

    def _keep_given(self) -> None:
        """Copies the given bundle, so that its first update can be undone even after an export over its file."""
        self._copy_of_given.parent.mkdir(exist_ok=True)
        self._load(self._given_model).close()  # which refuses a file that has been replaced already
        _copy_to_disk(self._given.file, self._copy_of_given)

    def _put_in_force(self, update: Update) -> None:
        bundle = self._load(update.model)
        with self.station.turn():
            with self._log.transaction():
                self._check_log_agrees()
                record_model(self._log, bundle)
                self._log.execute("INSERT INTO updates VALUES (?, ?, ?, ?, ?)", *update)
            self.family.append(update.model)
            self.updates.append(update)
            self._replace_with(bundle)

    def _recorded(self) -> list[Update]:
        """Returns all the log's updates, the oldest first."""
        rows = self._log.execute(f"SELECT {', '.join(Update._fields)} FROM updates ORDER BY rowid")
        return [Update(model, source, time, json.loads(learnt), undone) for model, source, time, learnt, undone in rows]

    def _in_force(self) -> list[Update]:
        """Returns the log's updates that lead from the given bundle to the model that is to judge, the oldest first."""
        chain = []
        model = self._given_model
        for update in self._recorded():
            if update.from_model == model and not update.undone:
                chain.append(update)
                model = update.model
        return chain

    def _check_log_agrees(self) -> None:
        """A change that does not continue the log's updates would be gone after a restart."""
        if self._in_force() != self.updates:
            raise InputError(
                f"Another server has changed this bundle's updates in {self._log.path}. Restart this one to go on from "
                "there, or give each its own --log."
            )

    def _undo_all(self) -> None:
        with self._log.transaction():
            updates = self._in_force()
            for update in updates:
                self._record_undoing(update)
        if updates:
            last = self.source_of(updates[-1].model).file
            progress.say(f"--as-given has undone the updates of {self._given.file}. The last of them was {last}.")

    def _record_undoing(self, update: Update) -> None:
        self._log.execute("UPDATE updates SET undone = ? WHERE model = ?", clock.now(), update.model)

    def _mention_updates_of_an_earlier_log(self) -> None:
        """A log that is put away takes with it which update was in force."""
        stored = sorted(file.stem for file in self._folder.glob("[!.]*.ood"))
        if stored and self._given_model not in stored and not self._log.last_number():
            progress.warn(
                f"{self._log.path} is new, so {self._given.file} judges without the updates in {self._folder}: "
                f"{join(stored)}. To go on with one, serve its file."
            )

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


def _copy_to_disk(file: Path, target: Path) -> None:
    """The copy is whole before the log names it, even if the power fails."""
    with atomic(target) as partial, file.open("rb") as source, partial.open("wb") as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.fsync(copy.fileno())
