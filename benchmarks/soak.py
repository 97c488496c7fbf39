"""Sends parts through a watcher and a server that share a log, with kills, a full disk and three changes of model.

It checks that each part has exactly one verdict, from the model that was running then and with that model's score;
that the table and the server's answers agree with the log; that memory stays flat; and that no temporary file is left.
The exit status is 1 if anything fails. It runs on Linux.

Both commands are forked from a process that has imported them, so that a restart takes a moment and not seconds.
"""

import argparse
import bisect
import csv
import http.client
import json
import multiprocessing
import os
import random
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import oodbench
from oodbench.cli import main as run_oodbench
from oodbench.line import clock
from oodbench.line.station.log import VerdictLog
from trivial_line import PLUGIN, export_bundles, level_of, picture

OFFSETS = (0, 1000, 2000, 3000)  # of the four models' scores
TROUBLED_SHARE = 0.6  # of the parts. In the rest, each process lives on while its memory is measured
PARTS_IN_A_FOLDER = 20
FULL_SECONDS = 3
LARGEST_SMALL_DISK = 2**30  # bytes
MOST_GROWTH_MB = 10
FORKS = multiprocessing.get_context("forkserver")


def run_command(arguments: list[str], work: Path) -> None:
    """Is the whole life of a child process."""
    tempfile.tempdir = str(work / "temporary")
    with (work / f"{arguments[0]}.txt").open("a") as said:
        os.dup2(said.fileno(), sys.stdout.fileno())
        os.dup2(said.fileno(), sys.stderr.fileno())
    run_oodbench(arguments)


class Service:
    """An oodbench command that is started again whenever it has been killed."""

    def __init__(self, command: str, options: list[str], work: Path, bundle: Path) -> None:
        self._command = command
        self._options = [*options, "--plugin", str(PLUGIN), "--device", "cpu"]
        self._work = work
        self.kills = 0
        self.start(bundle)

    def start(self, bundle: Path) -> None:
        self._bundle = bundle
        arguments = [self._command, str(bundle), *self._options]
        self.process = FORKS.Process(target=run_command, args=(arguments, self._work))
        self.process.start()

    def revive(self) -> None:
        if self.process.is_alive():
            return
        if self.process.exitcode != -9:
            sys.exit(f"{self._command} ended by itself:\n{self.said()[-2000:]}")
        self.kills += 1
        self.start(self._bundle)

    def stop(self) -> None:
        self.process.terminate()
        self.process.join()

    def said(self) -> str:
        return (self._work / f"{self._command}.txt").read_text(errors="replace")

    def megabytes(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6


class Line:
    """A camera, a client, and the two commands that judge their parts."""

    def __init__(self, work: Path, records: Path, bundle: Path) -> None:
        self.incoming = work / "incoming"
        self.incoming.mkdir()
        self.table = records / "line.csv"
        self.log = records / "line.db"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.watcher = Service("score", ["--watch", str(self.incoming), "--out", str(self.table)], work, bundle)
        self.server = Service("serve", ["--port", str(port), "--log", str(self.log)], work, bundle)
        self.services = (self.watcher, self.server)
        self._client = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self.answers: dict[int, tuple[str, str, float]] = {}
        self.refusals = 0

    def send(self, part: int) -> None:
        """Saves an even part into the folder, and posts an odd one until it has an answer."""
        if part % 2 == 0:
            folder = self.incoming / str(part // (2 * PARTS_IN_A_FOLDER))
            folder.mkdir(exist_ok=True)
            (folder / f"{part}.pgm").write_bytes(picture(part))
            self.watcher.revive()
            return
        while not self._post(part):
            self._client.close()
            self.server.revive()
            time.sleep(0.05)

    def _post(self, part: int) -> bool:
        try:
            self._client.request("POST", f"/score?id={part}", picture(part))
            response = self._client.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException):
            return False
        if response.status == 507:
            self.refusals += 1
            return False
        answer = json.loads(body)
        self.answers[part] = (answer["time"], answer["model"], answer["score"])
        return True

    def wait_for_the_watcher(self, parts: int) -> None:
        """Returns once the log has so many verdicts, or has had no new one for a minute."""
        with VerdictLog(self.log) as log:
            count = 0
            deadline = time.monotonic() + 60
            while count < parts and time.monotonic() < deadline:
                time.sleep(0.1)
                self.watcher.revive()
                if log.last_number() > count:
                    count = log.last_number()
                    deadline = time.monotonic() + 60


@contextmanager
def full_disk(line: Line, small_disk: Path | None) -> Iterator[None]:
    """Fills the small disk; or without one, forbids both commands to write beyond the first byte of any file."""
    if small_disk:
        ballast = small_disk / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        yield
        ballast.unlink()
        return
    processes = [psutil.Process(service.process.pid) for service in line.services]
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    yield
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))


def fill_the_disk_for_a_while(line: Line, small_disk: Path | None) -> None:
    with full_disk(line, small_disk):
        deadline = time.monotonic() + 60
        while not line.refusals and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(FULL_SECONDS)


def plan_trouble(parts: int, kills: int) -> dict[int, str]:
    """Returns what happens before which part, at even distances."""
    trouble = ["kill the watcher", "kill the server"] * kills
    trouble = [*trouble[:kills], *["change the model"] * (len(OFFSETS) - 1), "fill the disk"]
    random.shuffle(trouble)
    distance = int(parts * TROUBLED_SHARE) // len(trouble)
    return {distance * place: what for place, what in enumerate(trouble, 1)}


def run_line(line: Line, bundles: list[Path], options: argparse.Namespace) -> tuple[list[str], list[list[float]]]:
    """Sends all the parts. Returns the times at which the model changed, and readings of both commands' memory."""
    trouble = plan_trouble(options.parts, options.kills)
    changes: list[str] = []
    memory = []
    under_way = None
    for part in range(options.parts):
        what = trouble.get(part)
        if what:
            if under_way:
                under_way.join()
            line.wait_for_the_watcher(part - 50)  # so that it has started, and is in the middle of its work
        if what == "change the model":
            for service in line.services:
                service.stop()
            changes.append(clock.now())
            for service in line.services:
                service.start(bundles[len(changes)])
        elif what == "fill the disk":
            under_way = threading.Thread(target=fill_the_disk_for_a_while, args=(line, options.small_disk))
            under_way.start()
        elif what:
            victim = line.watcher if what == "kill the watcher" else line.server
            under_way = threading.Timer(random.uniform(0.5, 0.8), victim.process.kill)
            under_way.start()
        line.send(part)
        if part >= 0.7 * options.parts - 1 and (part + 1) % (options.parts // 10) == 0:
            memory.append([service.megabytes() for service in line.services])
            print(f"{part + 1:,} parts: the watcher has {memory[-1][0]:.1f} MB, the server {memory[-1][1]:.1f} MB")
    line.wait_for_the_watcher(options.parts)
    return changes, memory


def count_faults(line: Line, parts: int, models: list[str], changes: list[str]) -> dict[str, int]:
    """Compares the log with what was sent, with the server's answers and with the table."""
    verdicts_of = Counter[int]()
    wrong_models = wrong_scores = other_answers = 0
    of_watcher = []
    with VerdictLog(line.log) as log:
        is_damaged = log.execute("PRAGMA integrity_check") != [("ok",)]
        for _, verdict in log.entries():
            part = int(Path(verdict.id).stem)
            verdicts_of[part] += 1
            period = bisect.bisect(changes, verdict.time)
            wrong_models += verdict.model != models[period]
            wrong_scores += verdict.score != level_of(part) + OFFSETS[period]
            if part % 2:
                other_answers += line.answers[part] != (verdict.time, verdict.model, verdict.score)
            else:
                of_watcher.append((verdict.id, verdict.time, verdict.model))
    with line.table.open(newline="") as table:
        rows = [(row["id"], row["time"], row["model"]) for row in csv.DictReader(table)]
    return {
        "parts without a verdict": sum(part not in verdicts_of for part in range(parts)),
        "parts with several": sum(count > 1 for count in verdicts_of.values()),
        "verdicts under the wrong model": wrong_models,
        "wrong scores": wrong_scores,
        "answers that differ from the log": other_answers,
        "tables that differ from the log": int(rows != of_watcher),
        "damaged logs": int(is_damaged),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=100_000, help="half for the watcher and half for the server")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument(
        "--small-disk", type=Path, help="an empty file system of about 200 MB, such as a tmpfs, to fill"
    )
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > LARGEST_SMALL_DISK:
        parser.error("--small-disk will be filled, so it must be a file system of its own, of 1 GB at most")
    random.seed(0)
    FORKS.set_forkserver_preload(
        ["trivial_line", "oodbench.line.station.server", "oodbench.line.station.watcher.watching"]
    )
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["OODBENCH_CACHE"] = str(work / "cache")
        (work / "temporary").mkdir()
        bundles = export_bundles(work, OFFSETS)
        models = [oodbench.load(bundle, plugins=[PLUGIN]).model for bundle in bundles]
        line = Line(work, options.small_disk or work, bundles[0])
        start = time.monotonic()
        try:
            changes, memory = run_line(line, bundles, options)
        finally:
            for service in line.services:
                service.stop()
        faults = count_faults(line, options.parts, models, changes)
        faults["temporary files left"] = len(list((work / "temporary").iterdir()))
        growth = [last - first for first, last in zip(memory[0], memory[-1], strict=True)]
        faults[f"commands that grew by {MOST_GROWTH_MB} MB"] = sum(grown > MOST_GROWTH_MB for grown in growth)
        faults["full disks that the server did not notice"] = int(not line.refusals)
        waits = line.watcher.said().count("can be written again")

    kills = sum(service.kills for service in line.services)
    print(
        f"{options.parts:,} parts in {time.monotonic() - start:.0f} s, {kills} kills, {len(changes)} changes of model"
    )
    print(f"On the full disk, the server refused {line.refusals} times, and the watcher waited {waits} times")
    print(*(f"{count:,} {fault}" for fault, count in faults.items()), sep="\n")
    sys.exit(1 if any(faults.values()) else 0)


if __name__ == "__main__":
    main()
