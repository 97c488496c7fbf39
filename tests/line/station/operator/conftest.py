"""Quick updates."""

from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def in_this_process(monkeypatch):
    """Spares an update the seconds that a new process takes to start."""
    monkeypatch.setattr("oodbench.processes.subprocess", lambda _: ThreadPoolExecutor(1))
