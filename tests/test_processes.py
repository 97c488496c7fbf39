"""Work in another process."""

import os

from oodbench.processes import subprocess


def test_a_worker_is_not_replaced_when_its_memory_grows():
    def grow():
        import time

        from loky import process_executor

        process_executor._MEMORY_LEAK_CHECK_DELAY = 0
        time.ballast = [*getattr(time, "ballast", []), b"x" * 320_000_000]
        return os.getpid()

    with subprocess() as worker:
        assert len({worker.submit(grow).result() for _ in range(3)}) == 1
