"""Sends parts through a watcher and a server that share a log, with kills, a full disk and three changes of model.

Each change is an update from the operator's page, which takes over in the running server while parts keep coming. The
watcher, which is a command of its own, is restarted with that update.

It checks that each part has exactly one verdict, from the model that was running then and with that model's score;
that the table and the server's answers agree with the log; that memory stays flat; and that no temporary file is left.
The exit status is 1 if anything fails. It runs on Linux.

Both commands are forked from a process that has imported them, so that a restart takes a moment and not seconds.
"""

import argparse
import csv
import http.client
import json
import multiprocessing
import os
import random
import secrets
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import oodbench
from oodbench.cli import main as run_oodbench
from oodbench.line import clock
from oodbench.line.station.log import VerdictLog
from trivial_line import PLUGIN, STEP, export_bundle, level_of, picture

CHANGES = 3  # of model
TROUBLED_SHARE = 0.6  # of the parts. In the rest, each process lives on while its memory is measured
PARTS_IN_A_FOLDER = 20
FULL_SECONDS = 3
LARGEST_SMALL_DISK = 2**30  # bytes
MOST_GROWTH_MB = 10
FORKS = multiprocessing.get_context("forkserver")


class Change(NamedTuple):
    """A new model, which took over between two times."""

    model: str
    asked: str
    answered: str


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
        self.restarting = threading.Lock()
        self.start(bundle)

    def start(self, bundle: Path) -> None:
        self._bundle = bundle
        arguments = [self._command, str(bundle), *self._options]
        self.process = FORKS.Process(target=run_command, args=(arguments, self._work))
        self.process.start()

    def revive(self) -> None:
        with self.restarting:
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
        token = secrets.token_hex()
        self.server = Service("serve", ["--port", str(port), "--log", str(self.log), "--token", token], work, bundle)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._port = port
        self.changes: list[Change] = []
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
            self._client.request("POST", f"/score?id={part}", picture(part), self._headers)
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

    def change_model(self) -> None:
        """Does as an operator would: marks the latest reject as a false alarm, and accepts the update."""
        reject = self._as_operator("GET", "state?count=1")["rejects"][0]
        self._as_operator("PUT", f"rejects/{reject['number']}/false_alarm")
        self._as_operator("POST", "update")
        attempt = {"state": "working"}
        while attempt["state"] == "working":
            time.sleep(0.1)
            attempt = self._as_operator("GET", "state")["update"]["attempt"]
        with self.watcher.restarting:
            self.watcher.stop()
            asked = clock.now()
            self._as_operator("POST", f"update/{attempt['id']}/accept")
            answered = clock.now()
            model = self._as_operator("GET", "state")["model"]
            self.changes.append(Change(model, asked, answered))
            self.watcher.start(self.log.with_name("line-models") / f"{model}.ood")

    def _as_operator(self, method: str, path: str) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as client:
            client.request(method, f"/operator/{path}", headers=self._headers)
            response = client.getresponse()
            answer = json.loads(response.read())
        if response.status != 200:
            raise RuntimeError(f"{method} {path} was refused: {answer}")
        return answer

    def wait_for_the_server(self) -> None:
        """Returns once it answers, after a kill."""
        while True:
            self.server.revive()
            with suppress(OSError):
                self._as_operator("GET", "state")
                return
            time.sleep(0.05)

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
    trouble = [*trouble[:kills], *["change the model"] * CHANGES, "fill the disk"]
    random.shuffle(trouble)
    distance = int(parts * TROUBLED_SHARE) // len(trouble)
    return {distance * place: what for place, what in enumerate(trouble, 1)}


def run_line(line: Line, options: argparse.Namespace) -> list[list[float]]:
    """Sends all the parts. Returns readings of both commands' memory."""
    trouble = plan_trouble(options.parts, options.kills)
    memory = []
    under_way = None
    for part in range(options.parts):
        what = trouble.get(part)
        if what:
            if under_way:
                under_way.join()
            line.wait_for_the_server()
            line.wait_for_the_watcher(part - 50)  # so that it has started, and is in the middle of its work
        if what == "change the model":
            under_way = threading.Thread(target=line.change_model)
            under_way.start()
        elif what == "fill the disk":
            under_way = threading.Thread(target=fill_the_disk_for_a_while, args=(line, options.small_disk))
            under_way.start()
        elif what:
            victim = line.watcher if what == "kill the watcher" else line.server
            under_way = threading.Timer(random.uniform(0.5, 0.8), victim.process.kill)
            under_way.start()
        line.send(part)
        if part >= 0.7 * options.parts - 1 and (part + 1) % (options.parts // 10) == 0:
            if under_way:
                under_way.join()
            line.wait_for_the_watcher(part)
            memory.append([service.megabytes() for service in line.services])
            print(f"{part + 1:,} parts: the watcher has {memory[-1][0]:.1f} MB, the server {memory[-1][1]:.1f} MB")
    line.wait_for_the_watcher(options.parts)
    return memory


def count_faults(line: Line, parts: int, first_model: str) -> dict[str, int]:
    """Compares the log with what was sent, with the server's answers and with the table."""
    verdicts_of = Counter[int]()
    wrong_models = wrong_scores = other_answers = 0
    of_watcher = []
    models = [first_model, *(change.model for change in line.changes)]
    earliest = ["", *(change.asked for change in line.changes)]
    latest = [*(change.answered for change in line.changes), clock.now()]
    with VerdictLog(line.log) as log:
        is_damaged = log.execute("PRAGMA integrity_check") != [("ok",)]
        for _, verdict in log.entries():
            part = int(Path(verdict.id).stem)
            verdicts_of[part] += 1
            period = models.index(verdict.model)
            wrong_models += not earliest[period] <= verdict.time <= latest[period]
            wrong_scores += verdict.score != level_of(part) + STEP * period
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
        "changes of model that failed": CHANGES - len(line.changes),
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
    FORKS.set_forkserver_preload(["trivial_line", "oodbench.line.station.serving"])
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["OODBENCH_CACHE"] = str(work / "cache")
        (work / "temporary").mkdir()
        bundle = export_bundle(work)
        first_model = oodbench.load(bundle, plugins=[PLUGIN]).model
        line = Line(work, options.small_disk or work, bundle)
        start = time.monotonic()
        try:
            memory = run_line(line, options)
        finally:
            for service in line.services:
                service.stop()
        faults = count_faults(line, options.parts, first_model)
        faults["temporary files left"] = len(list((work / "temporary").iterdir()))
        growth = [last - first for first, last in zip(memory[0], memory[-1], strict=True)]
        faults[f"commands that grew by {MOST_GROWTH_MB} MB"] = sum(grown > MOST_GROWTH_MB for grown in growth)
        faults["full disks that the server did not notice"] = int(not line.refusals)
        waits = line.watcher.said().count("can be written again")

    kills = sum(service.kills for service in line.services)
    seconds = time.monotonic() - start
    print(f"{options.parts:,} parts in {seconds:.0f} s, {kills} kills, {len(line.changes)} changes of model")
    print(f"On the full disk, the server refused {line.refusals} times, and the watcher waited {waits} times")
    print(*(f"{count:,} {fault}" for fault, count in faults.items()), sep="\n")
    sys.exit(1 if any(faults.values()) else 0)


if __name__ == "__main__":
    main()
