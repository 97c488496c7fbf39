"""`--watch`, of `score` and of `serve`: judges the images of a folder as they arrive."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from oodbench import progress
from oodbench.errors import InputError, describe
from oodbench.files.atomic import write_text
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.inputs import Part, variant_in_path
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.log import Entry, VerdictLog
from oodbench.line.station.overlays import check_overlay_folder, write_overlay
from oodbench.line.station.station import JudgedPart, Station, record_model
from oodbench.line.station.unattended import LastingFault
from oodbench.line.station.verdict_table import watcher_mark_of
from oodbench.line.station.watcher.backlog import Backlog, Frame
from oodbench.line.station.watcher.events import is_below
from oodbench.line.station.watcher.intake import taking_in
from oodbench.line.station.watcher.judge import STOPPED, Judge, Outcome, judged_bytes
from oodbench.line.station.watcher.judged_files import JudgedFiles
from oodbench.line.station.watcher.table import WatchedTable
from oodbench.wording import join

TABLE_EVERY = 0.25  # seconds between two writes to the table while frames are waiting, or two looks at it while none is
RETRY = 0.5  # seconds between two attempts to write to the log
_IDLE = 0.02  # seconds between two looks at an empty backlog
_BEFORE_THE_LOG = " from the log "  # in the hidden file beside a table


def default_log(table: Path) -> Path:
    """Returns the log that lies beside a table, such as line.db for line.csv."""
    return table.with_suffix(".db")


def watch(
    station: Station,
    folder: Path,
    out: Path,
    log: Path,
    overlays: Path | None = None,
    extra: Sequence[str] = (),
    stop: Event | None = None,
    variant: str | None = None,
) -> Iterator[Verdict]:
    """Judges each image that the log does not know yet, and yields its verdicts once they are on record.

    Args:
        station: Whose bundle judges the images, and whose listeners are told of them.
        folder: Where they arrive, or in its subfolders.
        out: The CSV table, which gets a row for each verdict.
        log: The log's file.
        overlays: The folder for pictures of the heat maps, if they are wanted.
        extra: Further columns of the table, as for `Bundle.score`.
        stop: Ends the watching when it is set.
        variant: That of the images which lie in no variant's subfolder. By default they are recognised.
    """
    check_can_watch(station.bundle, folder, out, log)
    if overlays:
        check_overlay_folder(overlays, station.bundle, [folder])
    columns = station.bundle.columns(extra)
    folder = folder.resolve()
    stop = stop or Event()
    backlog = Backlog()
    station.folder.overdue = backlog.overdue

    def variant_of(file: Path) -> str | None:
        record = station.bundle.record
        if not record.variants:
            return variant
        return variant_in_path(_as_reached_from(folder, file), folder, record, variant)

    with _only_watcher_of(out, log), _log_of(out, log) as opened:
        table = WatchedTable(out, columns, opened)
        _mark_as_watched(out, log)
        record_model(opened, station.bundle)
        progress.say(f"Watching {folder}; {log} has {opened.last_number():,} verdicts. Stop with Ctrl-C.")
        watcher = _Watcher(station, backlog, opened, table, overlays, stop, variant_of)
        try:
            with taking_in(folder, backlog, log, station.folder) as raise_failure_of_intake:
                while not stop.is_set():
                    raise_failure_of_intake()
                    yield from watcher.step()
            yield from watcher.give_up_final_frames()
        finally:
            table.catch_up()


def check_can_watch(bundle: Bundle, folder: Path, out: Path, log: Path) -> None:
    """Raises an error if the arguments of `watch` with these names do not go together."""
    if not folder.is_dir():
        state = "not a folder" if folder.exists() else "missing"
        raise InputError(f"--watch {folder} is {state}.")
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; name a CSV file.")
    if out.resolve() == log.resolve():
        raise InputError(f"--out and --log both name {out}. The table is a CSV file, and the log a database.")
    bundle.decoder.require_images("--watch")
    needed = bundle.decoder.needed
    if needed:
        raise InputError(f"--watch gives images alone, and this bundle must be told each one's {join(needed)}.")


@contextmanager
def _only_watcher_of(table: Path, log: Path) -> Iterator[None]:
    """Keeps other watchers from the table and the log. The locks end when their holder dies."""
    with ExitStack() as locks:
        for option, file in (("--out", table), ("--log", log)):
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                locks.enter_context(FileLock(file.with_name(f".{file.name}.lock"), timeout=0))
            except Timeout as error:
                raise InputError(f"Another watcher is writing to {file}. Stop it, or change {option}.") from error
        yield


def _log_of(table: Path, log: Path) -> VerdictLog:
    """Opens the log, unless the table is written from another. Only that one knows which files have been judged."""
    mark = watcher_mark_of(table)
    if mark.exists():
        name = mark.read_text("utf-8").rpartition(_BEFORE_THE_LOG)[2].removesuffix(".\n")
        its_log = table.parent / name
        if its_log.is_file() and its_log.resolve() != log.resolve():
            raise InputError(
                f"{table} is written from {its_log}, and with {log} its files would be judged again. "
                f"Add --log {its_log}, or name another --out."
            )
    return VerdictLog(log)


def _mark_as_watched(table: Path, log: Path) -> None:
    """A log beside its table is named without its folder, so that the two can be moved or copied together."""
    is_beside = log.parent.resolve() == table.parent.resolve()
    name = log.name if is_beside else log.resolve()
    write_text(watcher_mark_of(table), f"A watcher writes {table.name}{_BEFORE_THE_LOG}{name}.\n")


def _as_reached_from(folder: Path, file: Path) -> Path:
    """Returns a path below the folder for a file that lies elsewhere, since a link has led to it."""
    if is_below(file, folder):
        return file
    for subfolder in folder.glob("*"):
        target = Path(os.path.realpath(subfolder))
        if is_below(file, target):
            return subfolder / file.relative_to(target)
    return folder / file.name


class _Watcher:
    """Takes frames from the backlog, and puts their verdicts into the log, the overlays and the table."""

    def __init__(
        self,
        station: Station,
        backlog: Backlog,
        log: VerdictLog,
        table: WatchedTable,
        overlays: Path | None,
        stop: Event,
        variant_of: Callable[[Path], str | None],
    ) -> None:
        self._station = station
        self._backlog = backlog
        self._log = log
        self._judged = JudgedFiles(log)
        self._judge = Judge(station, self._judged, variant_of)
        self._table = table
        self._overlays = overlays
        self._stop = stop
        self._log_fault = station.log_fault
        self._overlay_fault = LastingFault()
        self._next_table_write = 0.0

    def step(self) -> list[Verdict]:
        """Judges the next frame, or waits a moment if none is due. Returns the new verdicts."""
        frame = self._backlog.next_due()
        verdicts = self._judge_frame(frame) if frame else []
        is_last_for_now = verdicts and not self._backlog.next_due()
        if is_last_for_now or time.monotonic() >= self._next_table_write:
            self._table.catch_up()
            self._next_table_write = time.monotonic() + TABLE_EVERY
        if not frame:
            time.sleep(_IDLE)
        return verdicts

    def give_up_final_frames(self) -> Iterator[Verdict]:
        """Gives the verdict error to the waiting frames that a later start would not find."""
        for frame in self._backlog.final_frames():
            entries = self._record(frame, self._judge.without_scoring(frame, STOPPED))
            yield from (entry.verdict for entry in entries)

    def _judge_frame(self, frame: Frame) -> list[Verdict]:
        if not self._backlog.is_current(frame):
            return []
        outcome = self._judge.outcome(frame)
        if not self._backlog.is_current(frame):
            return []
        if outcome.is_unreadable and self._backlog.postpone(frame):
            return []
        entries = self._record(frame, outcome)
        self._backlog.remove(frame)
        if entries and (self._station.listeners or self._overlays):
            self._show(frame, outcome, entries)
        return [entry.verdict for entry in entries]

    def _record(self, frame: Frame, outcome: Outcome) -> list[Entry]:
        """Writes the verdicts and the file's state together. While that fails, as on a full disk, it waits."""
        while True:
            try:
                entries = self._write(frame, outcome)
            except OSError as error:
                self._log_fault.begin(
                    f"{self._log.path} cannot be written ({describe(error)}). No part is judged until it can."
                )
                if self._stop.is_set():
                    return []
                time.sleep(RETRY)
            else:
                self._log_fault.end(f"{self._log.path} can be written again.")
                return entries

    def _write(self, frame: Frame, outcome: Outcome) -> list[Entry]:
        with self._log.transaction():
            entries = self._log.add(self._judge.errors_for_unseen(frame), "watch")
            entries += self._log.add(outcome.verdicts, "watch", outcome.file.digest if outcome.file else None)
            if outcome.moved_from:
                self._judged.forget(outcome.moved_from)
            if outcome.file:
                self._judged.put(frame.file, outcome.file)
        return entries

    def _show(self, frame: Frame, outcome: Outcome, entries: list[Entry]) -> None:
        """Tells the listeners of the frame's own verdicts, and draws their overlays.

        The entries begin with errors for any frames that this one has overwritten, and its picture is not theirs.
        """
        own_entries = entries[-max(len(outcome.verdicts), 1) :]
        content = judged_bytes(frame, outcome) if outcome.verdicts else None
        was_held_back = frame.was_postponed or frame.is_overdue
        self._station.announce(JudgedPart(Part(content), own_entries, frame.arrived, was_held_back))
        if self._overlays and content:
            self._draw(self._overlays, content, own_entries)

    def _draw(self, folder: Path, content: bytes, entries: Sequence[Entry]) -> None:
        try:
            for number, verdict in entries:
                write_overlay(folder, self._station.bundle, verdict, number, content)
        except (OSError, ValueError, InputError) as error:
            self._overlay_fault.begin(f"Overlays are left out while they cannot be written ({describe(error)}).")
        else:
            self._overlay_fault.end("Overlays are written again.")
