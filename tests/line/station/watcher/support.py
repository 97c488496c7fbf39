"""A watcher of the folder `in`, in a thread of the test."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from oodbench.line.station.station import Station
from oodbench.line.station.watcher import watching
from tests.line.station.support import wait_until

TABLE = Path("scores.csv")
LOG = Path("scores.db")


@contextmanager
def watcher(bundle, overlays=None):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(list, watching.watch(Station(bundle), Path("in"), TABLE, LOG, overlays, stop=stop))
        try:
            yield
        finally:
            stop.set()
            running.result()


def rows():
    """Returns each row's file, from `in` on, and its verdict."""
    table = pd.read_csv(TABLE)
    names = [Path(file).resolve().relative_to(Path("in").resolve()).as_posix() for file in table["file"]]
    return list(zip(names, table["verdict"], strict=True))


def wait_for(count):
    wait_until(lambda: TABLE.exists() and TABLE.read_bytes().count(b"\n") > count)
