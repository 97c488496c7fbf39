"""Which states of a file are one frame, and which are several."""

from pathlib import Path

import pytest

from oodbench.line.station.watcher import backlog as backlog_module
from oodbench.line.station.watcher.backlog import Backlog

FILE = Path("latest.png")
ONE = b"signature of one picture"
OTHER = b"signature of another one"


def frames_after(states, monkeypatch):
    """Writes each state in place, with so many finished writes, and returns the frames' contents and writes."""
    monkeypatch.setattr(backlog_module, "SETTLE", 0)
    backlog = Backlog()
    for content, writes in states:
        FILE.write_bytes(content)
        backlog.look(FILE, writes)
    frames = []
    while frame := backlog.next_due():
        frames.append((frame.content, frame.writes))
        backlog.remove(frame)
    return frames


@pytest.mark.parametrize(
    ("states", "frames"),
    [
        ([(b"", 0), (ONE[:15], 0), (ONE, 1)], [(ONE, 1)]),
        ([(ONE[:15], 1), (ONE, 1)], [(ONE, 1)]),
        ([(ONE[:15].ljust(len(ONE), b"\0"), 0), (ONE, 1)], [(ONE, 1)]),
        ([(b"sign\0\0\0\0" + ONE[8:20], 0), (ONE, 1)], [(ONE, 1)]),
        ([(ONE, 1), (b"", 0), (OTHER, 1)], [(ONE, 1), (OTHER, 1)]),
        ([(ONE, 0), (OTHER, 2)], [(ONE, 0), (OTHER, 1)]),
        ([(ONE, None), (OTHER, 2)], [(ONE, 0), (OTHER, 2)]),
        ([(b"", 1), (OTHER, 1)], [(OTHER, 2)]),
    ],
    ids=["growing", "appended", "reserved", "patched", "two", "late event", "one unseen", "emptied unseen"],
)
def test_frames_under_one_name(states, frames, monkeypatch):
    assert frames_after(states, monkeypatch) == frames


@pytest.mark.parametrize(("rush", "lengths"), [(10**12, [0, 1, 2]), (0, [0, 0, 0])])
def test_frames_that_are_moved_in_too_fast_to_count(monkeypatch, rush, lengths):
    monkeypatch.setattr(backlog_module, "RUSH", rush)
    backlog = Backlog()
    for content in (ONE, OTHER, ONE, OTHER):
        Path("next").write_bytes(content)
        Path("next").replace(FILE)
        backlog.look(FILE, 1, was_moved_in=True)
    assert [frame.rush_length for frame in backlog.final_frames()] == lengths


def test_memory_is_limited(monkeypatch):
    monkeypatch.setattr(backlog_module, "MOST_BYTES", len(ONE))
    assert frames_after([(ONE, 1), (OTHER, 1), (ONE + b".", 1)], monkeypatch) == [(ONE, 1), (None, 1), (None, 1)]


def test_a_renamed_file_is_known_without_an_event_that_says_so():
    backlog = Backlog()
    FILE.write_bytes(ONE)
    backlog.look(FILE, 0)
    renamed = FILE.rename("SN1.png")
    backlog.look(FILE, 0)
    backlog.look(renamed, 0)
    assert (len(backlog), backlog.final_frames()) == (1, [])
