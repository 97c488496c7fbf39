"""The bundle, beside an empty folder `in` whose files settle quickly."""

from pathlib import Path

import pytest

from oodbench.line.station.watcher import backlog, intake


@pytest.fixture
def bundle(bundle, monkeypatch):
    monkeypatch.setattr(backlog, "SETTLE", 0.05)
    monkeypatch.setattr(intake, "RESCAN", 1000)  # so that what is found after the start is found by its events
    Path("in").mkdir()
    bundle.warns_of_drift = False
    return bundle
