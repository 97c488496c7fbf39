"""What a command that runs for months leaves behind, and what it survives."""

import errno
import os
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from oodbench import progress
from oodbench.line.station.unattended import LastingFault, stopping_between_parts, unattended


def test_only_abandoned_folders_are_removed(monkeypatch):
    temporary = Path("temporary").resolve()
    (temporary / "oodbench-station-power-cut").mkdir(parents=True)
    (temporary / "oodbench-station-power-cut" / "ready").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with unattended():
        in_use = Path(tempfile.mkdtemp())
        monkeypatch.setattr(tempfile, "tempdir", str(temporary))
        with unattended():
            assert in_use.exists()
    assert not list(temporary.iterdir())


def test_printing_to_a_full_disk_is_no_error(monkeypatch):
    stream = Mock(**{"write.side_effect": OSError(errno.ENOSPC, "No space left on device")})
    monkeypatch.setattr(sys, "stdout", stream)
    with unattended():
        print("good")
    stream.write.assert_any_call("good")


@pytest.mark.skipif(sys.platform == "win32", reason="there, SIGTERM ends a process at once")
def test_a_signal_lets_the_part_be_finished():
    was_asked = []
    with pytest.raises(KeyboardInterrupt), stopping_between_parts() as stop:
        os.kill(os.getpid(), signal.SIGTERM)
        was_asked.append(stop.is_set())
    assert was_asked == [True]


def test_a_fault_spells_out_the_control_characters_of_a_name(capsys):
    fault = LastingFault()
    with progress.shown():
        fault.begin("Größe\u3000\x1b[2J\n\udcff")
        fault.end("\x9b")
    assert capsys.readouterr().err == "Warning: Größe\u3000\\x1b[2J\\n\\udcff\n\\x9b\n"
