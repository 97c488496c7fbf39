"""`oodbench score --watch`."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import oodbench
from oodbench.line.station import watching
from oodbench.line.station.ledger import open_ledger
from tests.support.line import PLUGIN_OPTION, SPOT, encoded, plate, save_plates


@pytest.fixture
def bundle(bundle, monkeypatch):
    """The bundle, beside an empty folder `in` whose files settle quickly."""
    monkeypatch.setattr(watching, "SETTLE", 0.05)
    Path("in").mkdir()
    return bundle


def rows():
    table = pd.read_csv("scores.csv")
    return [(Path(file).name, verdict) for file, verdict in zip(table["file"], table["verdict"], strict=True)]


def wait_for(count):
    deadline = time.monotonic() + 90
    while not Path("scores.csv").exists() or Path("scores.csv").read_bytes().count(b"\n") <= count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def watcher(bundle, overlays=None):
    stop = threading.Event()
    thread = threading.Thread(
        target=lambda: list(watching.watch(bundle, Path("in"), Path("scores.csv"), overlays, stop=stop))
    )
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_files_as_they_arrive(bundle):
    save_plates("in", [0], SPOT)
    save_plates("batch", [2], SPOT)
    whole = encoded(plate(3, SPOT), "JPEG")
    with watcher(bundle):
        wait_for(1)
        Path("in/slow.JPG").write_bytes(whole[:900])
        Path("in/notes.txt").write_text("x")
        Path("in/._0.png").write_text("x")
        time.sleep(0.3)
        Path("batch").rename("in/batch")
        wait_for(2)
        with Path("in/slow.JPG").open("ab") as file:
            file.write(whole[900:])
        wait_for(3)
        os.utime("in/slow.JPG", (0, 0))
        Path("in/0.png").write_bytes(encoded(plate(0).point(lambda value: 0)))
        wait_for(4)
    assert rows() == [("0.png", "bad"), ("2.png", "bad"), ("slow.JPG", "bad"), ("0.png", "error")]
    save_plates("in/batch", [2], (0, 0, 9, 9))
    with watcher(bundle):
        wait_for(5)
    assert rows()[4:] == [("2.png", "bad")]


def test_a_file_that_stays_damaged_is_an_error(bundle, monkeypatch):
    monkeypatch.setattr(watching, "PATIENCE", 0.2)
    Path("in/cut.png").write_bytes(encoded(plate(0))[:500])
    with watcher(bundle):
        wait_for(1)
    assert rows() == [("cut.png", "error")]


def test_after_a_kill_no_file_is_missed_or_listed_twice(bundle):
    save_plates("in", range(1000, 1200))
    command = [sys.executable, "-m", "oodbench", "score", "b.ood", "--watch", "in", *PLUGIN_OPTION]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    wait_for(20)
    process.kill()
    process.wait()
    Path("scores.csv").write_bytes(Path("scores.csv").read_bytes()[:-9])  # as if the last row had been cut short
    save_plates("in", range(1200, 1205))
    with watcher(bundle):
        wait_for(205)
        time.sleep(0.3)
    table, expected = pd.read_csv("scores.csv").sort_values("file"), bundle.score(Path("in").resolve())
    assert table["file"].tolist() == expected["file"].tolist()
    assert table["score"].tolist() == pytest.approx(expected["score"].tolist())


def test_it_goes_on_from_a_plain_score(bundle, cli):
    save_plates("in", [0], SPOT)
    cli("score", "b.ood", "in", *PLUGIN_OPTION)
    save_plates("in", [1], SPOT)
    with watcher(bundle):
        wait_for(2)
        Image.new("RGB", (96, 64)).save("in/0.png")
        wait_for(3)
    assert rows() == [("0.png", "bad"), ("1.png", "bad"), ("0.png", "error")]
    assert "table of a watched folder" in cli("score", "b.ood", "in", "--out", "scores.csv", *PLUGIN_OPTION)[2]
    assert "this command's columns" in cli("score", "b.ood", "--watch", "in", "--extra", "boxes", *PLUGIN_OPTION)[2]
    assert "is missing" in cli("score", "b.ood", "--watch", "nowhere", *PLUGIN_OPTION)[2]
    assert "Give either" in cli("score", "b.ood", *PLUGIN_OPTION)[2]
    with open_ledger(Path("scores.csv"), bundle.columns()), pytest.raises(oodbench.InputError, match="Another watcher"):
        next(watching.watch(bundle, Path("in"), Path("scores.csv")))


def test_what_people_do_to_the_table(bundle):
    save_plates("in", [0], SPOT)
    with watcher(bundle, Path("heat")):
        wait_for(1)
        older = Path("scores.csv").read_bytes()
        save_plates("in", [1], SPOT)
        wait_for(2)
        Path("saved").write_bytes(b"\xef\xbb\xbf" + older.replace(b"\n", b"\r\n").rstrip())
        Path("saved").replace("scores.csv")
        wait_for(2)
        assert rows() == [("0.png", "bad"), ("1.png", "bad")]
        Path("scores.csv").rename("early-shift.csv")
        wait_for(0)
    save_plates("in", [0], (0, 0, 9, 9))
    with watcher(bundle, Path("heat")):
        wait_for(1)
        time.sleep(0.3)
    assert rows() == [("0.png", "bad")]
    assert sorted(file.name for file in Path("heat/bad").iterdir()) == ["00001-0.png", "00002-1.png", "00003-0.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_no_name_stops_it(bundle):
    names = [os.fsdecode(b"pr\xfcf.png"), "a\rb.png", '=1,"2".png', "件" * 82 + ".png", "last.png"]
    for count, name in enumerate(names, 1):
        with watcher(bundle, Path("heat")):
            time.sleep(0.15)
            plate(count, SPOT).save(Path("in", name))
            wait_for(count)
    assert [name for name, _ in rows()] == ["pr\\udcfcf.png", *names[1:]]
