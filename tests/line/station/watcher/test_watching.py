"""`oodbench score --watch`: every part gets one verdict."""

import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import oodbench
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.station import Station
from oodbench.line.station.watcher import backlog, intake, judge, watching
from oodbench.line.station.watcher.portable_events import PortableEvents
from tests.line.station.support import logged, wait_until
from tests.line.station.watcher.support import LOG, TABLE, rows, wait_for, watcher
from tests.support.line import PLUGIN_OPTION, SPOT, encoded, plate, save_plates

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify, or Linux's names of files")


@pytest.mark.filterwarnings("ignore:.*is gone")
@pytest.mark.parametrize("events", [intake.open_events, PortableEvents], ids=["native", "portable"])
def test_files_and_folders_as_they_arrive(bundle, monkeypatch, events):
    monkeypatch.setattr(intake, "open_events", events)
    save_plates("in", [0], SPOT)
    save_plates("batch", [2], SPOT)
    whole = encoded(plate(3, SPOT), "JPEG")
    with watcher(bundle):
        wait_for(1)
        Path("in/slow.JFIF").write_bytes(whole[:900])
        Path("in/notes.txt").write_text("x")
        Path("in/._0.png").write_text("x")
        time.sleep(0.2)
        Path("batch").rename("in/batch")
        wait_for(2)
        with Path("in/slow.JFIF").open("ab") as file:
            file.write(whole[900:])
        wait_for(3)
        os.utime("in/slow.JFIF", (0, 0))
        Path("in/batch").rename("in/done")
        Path("in/0.png").write_bytes(encoded(plate(0).point(lambda value: 0)))
        wait_for(4)
        save_plates("in/done", [4], SPOT)
        wait_for(5)
        shutil.rmtree("in")
        time.sleep(0.1)
        save_plates("in", [5], SPOT)
        wait_for(6)
        save_plates("in", [6], SPOT)
        wait_for(7)
    first = [("0.png", "bad"), ("batch/2.png", "bad"), ("slow.JFIF", "bad"), ("0.png", "error")]
    assert rows() == [*first, ("done/4.png", "bad"), ("5.png", "bad"), ("6.png", "bad")]


def test_what_changes_between_two_starts(bundle, monkeypatch):
    monkeypatch.setattr(backlog, "PATIENCE", 0.1)
    save_plates("in/monday", [0], SPOT)
    plate(1, SPOT).save("in/same-size.bmp")
    Path("in/cut.png").write_bytes(encoded(plate(0))[:500])
    with watcher(bundle):
        wait_for(3)
    TABLE.rename("monday.csv")
    Path("in/monday").rename("in/done")
    written = Path("in/same-size.bmp").stat()
    plate(2, SPOT).save("in/same-size.bmp")
    os.utime("in/same-size.bmp", ns=(written.st_atime_ns, written.st_mtime_ns))
    Path("in/cut.png").write_bytes(encoded(plate(0))[:500])
    Path("in/phone.heic").write_bytes(b"a picture that cannot be read")
    os.link("in/done/0.png", "in/linked.png")
    with watcher(bundle):
        wait_for(4)
    expected = [("cut.png", "error"), ("linked.png", "bad"), ("phone.heic", "error"), ("same-size.bmp", "bad")]
    assert sorted(rows()) == expected


@on_linux
@pytest.mark.parametrize("memory", [10**9, 0], ids=["kept", "no room"])
def test_frames_saved_over_one_name_while_scoring_is_stuck(bundle, monkeypatch, memory):
    monkeypatch.setattr(backlog, "MOST_BYTES", memory)
    may_go_on = threading.Event()
    score = bundle.fitted.detector.score
    save_plates("in", [0], SPOT)
    with watcher(bundle):
        wait_for(1)
        monkeypatch.setattr(bundle.fitted.detector, "score", lambda batch: may_go_on.wait() and score(batch))
        for seed in range(1, 6):
            Path("in/0.png").write_bytes(encoded(plate(seed, SPOT)))
            time.sleep(0.15)
        may_go_on.set()
        wait_for(6)
    assert [verdict for _, verdict in rows()] == ["bad", *["bad" if memory else "error"] * 4, "bad"]


@on_linux
def test_frames_that_were_never_seen_get_an_error(bundle, monkeypatch):
    held_up = threading.Lock()
    events = intake.open_events(Path("in").resolve())
    read = events.read

    def read_unless_held_up(seconds):
        time.sleep(0.01)
        with held_up:
            return read(seconds)

    monkeypatch.setattr(events, "read", read_unless_held_up)
    monkeypatch.setattr(intake, "open_events", lambda _: events)
    save_plates("in/staging", [0], SPOT)
    with watcher(bundle):
        wait_for(1)
        with held_up:
            for seed in range(1, 4):
                plate(seed, SPOT).save("in/next.png")
                Path("in/next.png").replace("in/latest.png")
            save_plates("in", [4], SPOT)
            Path("in/4.png").unlink()
            save_plates("in/staging", [5], SPOT)
            Path("in/staging").rename("in/SN5")
        wait_for(6)
    unseen = [("latest.png", "error")] * 2
    assert rows()[1:] == [*unseen, ("latest.png", "bad"), ("4.png", "error"), ("SN5/5.png", "bad")]


@on_linux
def test_a_subfolder_for_each_part_is_all_that_is_listed(bundle, monkeypatch):
    monkeypatch.setattr("oodbench.line.station.watcher.linux_events.MOST_FOLDERS", 3)
    save_plates("in/today/first", [0], SPOT)
    with watcher(bundle):
        wait_for(1)
        listed = []
        scandir = os.scandir
        monkeypatch.setattr(os, "scandir", lambda folder: listed.append(Path(folder).name) or scandir(folder))
        for part in range(1, 6):
            save_plates(f"in/today/SN{part}", [part], SPOT)
            wait_for(part + 1)
    assert listed == [f"SN{part}" for part in range(1, 6)]


def test_a_full_disk_and_a_stop_lose_no_frame(bundle, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(watching, "RETRY", 0.01)
    save_plates("in", [0], SPOT)
    with pytest.warns(UserWarning, match="No part is judged until it can") as said, watcher(bundle):
        with monkeypatch.context() as full_disk:
            full_disk.setattr(VerdictLog, "add", no_room)
            wait_until(lambda: any("No part" in str(one.message) for one in said))
            Path("in/0.png").unlink()
        wait_for(1)
        monkeypatch.setattr(backlog.Backlog, "next_due", lambda _: None)
        save_plates("in", [1, 2], SPOT)
        time.sleep(0.2)
        Path("in/1.png").unlink()
        time.sleep(0.2)
    assert rows() == [("0.png", "bad"), ("1.png", "error")]
    assert logged(LOG)[-1].error == judge.STOPPED


def test_after_a_kill_no_file_is_missed_or_listed_twice(bundle):
    save_plates("in", range(1000, 1100))
    Path("temporary").mkdir()
    command = [sys.executable, "-m", "oodbench", "score", "b.ood", "--watch", "in", *PLUGIN_OPTION]
    environment = os.environ | {"TMPDIR": str(Path("temporary").resolve())}
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    wait_for(1)
    process.kill()
    process.wait()
    wait_until(lambda: not list(Path("temporary").iterdir()))
    save_plates("in", range(1100, 1105))
    with watcher(bundle):
        wait_for(105)
    table, expected = pd.read_csv(TABLE).sort_values("file"), bundle.score(Path("in").resolve())
    assert table["id"].tolist() == expected["file"].tolist()
    assert table["score"].tolist() == pytest.approx(expected["score"].tolist())
    assert [verdict.time for verdict in logged(LOG)] == table.sort_index()["time"].tolist()


def test_it_goes_on_from_a_plain_score(bundle, cli):
    save_plates("in", [0], SPOT)
    cli("score", "b.ood", "in", *PLUGIN_OPTION)
    save_plates("in", [1], SPOT)
    with watcher(bundle, Path("heat")):
        wait_for(2)
        Image.new("RGB", (96, 64)).save("in/0.png")
        wait_for(3)
        for table, log in ((TABLE, Path("other.db")), (Path("other.csv"), LOG)):
            with pytest.raises(oodbench.InputError, match="Another watcher"):
                next(watching.watch(Station(bundle), Path("in"), table, log))
    assert rows() == [("0.png", "bad"), ("1.png", "bad"), ("0.png", "error")]
    assert [file.name for file in Path("heat/bad").iterdir()] == ["00002-1.png"]
    assert "table of a watched folder" in cli("score", "b.ood", "in", "--out", TABLE, *PLUGIN_OPTION)[2]
    assert "this command's columns" in cli("score", "b.ood", "--watch", "in", "--extra", "boxes", *PLUGIN_OPTION)[2]
    assert "is missing" in cli("score", "b.ood", "--watch", "nowhere", *PLUGIN_OPTION)[2]
    assert "Give either" in cli("score", "b.ood", *PLUGIN_OPTION)[2]


@on_linux
def test_no_name_stops_it(bundle):
    names = [os.fsdecode(b"pr\xfcf.png"), "a\rb.png", '=1,"2".png', "件" * 82 + ".png", "last.png"]
    for count, name in enumerate(names, 1):
        with watcher(bundle, Path("heat")):
            time.sleep(0.05)
            plate(count, SPOT).save(Path("in", name))
            wait_for(count)
    assert [name for name, _ in rows()] == ["pr\\udcfcf.png", *names[1:]]


@on_linux
def test_links_and_forbidden_folders_hide_no_other_part(bundle, monkeypatch):
    scandir = os.scandir

    def links_first(folder):
        if Path(folder).name == "forbidden":
            raise PermissionError(errno.EACCES, "Permission denied", str(folder))
        with scandir(folder) as entries:
            return nullcontext(sorted(entries, key=lambda entry: not entry.is_symlink()))

    save_plates("camera", [1], SPOT)
    save_plates("in", [0], SPOT)
    Path("in/forbidden").mkdir()
    Path("in/linked").symlink_to("../camera")
    Path("in/loop").symlink_to("loop")
    with monkeypatch.context() as listing, pytest.warns(UserWarning, match="forbidden"):
        listing.setattr(os, "scandir", links_first)
        with watcher(bundle):
            wait_for(2)
    assert {one.file for one in logged(LOG)} == {str(Path(name).resolve()) for name in ("in/0.png", "camera/1.png")}


def test_a_table_stays_with_the_log_that_knows_its_files(bundle):
    save_plates("in", [0], SPOT)
    with watcher(bundle):
        wait_for(1)
    TABLE.rename("monday.csv")
    with pytest.raises(oodbench.InputError, match="--log scores.db"):
        next(watching.watch(Station(bundle), Path("in"), TABLE, Path("line.db")))

    LOG.rename("line.db")
    save_plates("in", [1], SPOT)
    next(watching.watch(Station(bundle), Path("in"), TABLE, Path("line.db")))
    assert rows() == [("1.png", "bad")]


def test_an_overlay_never_shows_a_later_frame(bundle, monkeypatch):
    monkeypatch.setattr(backlog, "MOST_BYTES", 0)
    station = Station(bundle)
    station.listeners.append(lambda _: plate(1).save("in/0.png"))
    save_plates("in", [0], SPOT)
    next(watching.watch(station, Path("in"), TABLE, LOG, Path("heat")))
    with Image.open("heat/bad/00001-0.png") as overlay:
        in_the_spot = (4 * 66, overlay.height - 4 * (64 - 26))  # it is enlarged four times, below its caption
        assert overlay.getpixel(in_the_spot) == (250, 250, 250)
