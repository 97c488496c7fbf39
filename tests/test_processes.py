"""Work in another process."""

import os
import sys

from oodbench.processes import started_ahead, subprocess


def test_a_worker_is_not_replaced_when_its_memory_grows():
    def grow():
        import time

        from loky import process_executor

        process_executor._MEMORY_LEAK_CHECK_DELAY = 0
        time.ballast = [*getattr(time, "ballast", []), b"x" * 320_000_000]
        return os.getpid()

    with subprocess() as worker:
        assert len({worker.submit(grow).result() for _ in range(3)}) == 1


def test_a_process_that_was_started_ahead_is_taken_over_once():
    def has_imported():
        return "wave" in sys.modules

    with started_ahead({"NAME": "a"}, "wave"):
        found = []
        for name in "baa":
            with subprocess({"NAME": name}) as worker:
                found.append(worker.submit(has_imported).result())
    assert found == [False, True, False]
