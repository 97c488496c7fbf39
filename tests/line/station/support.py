"""A server on loopback, and a client for it."""

import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from oodbench.line.station.listening import Settings
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.operator.models import BundleSource
from oodbench.line.station.serving import PageOptions, opened
from tests.support.line import PLUGINS

SHIFTS = [(datetime.now() - timedelta(hours=2)).time()]  # so that none begins during a test


@contextmanager
def running(bundle, token=None, max_bytes=64_000_000, queue=16, port=0, watched=None, variant=None, **page):
    """Yields a server for the bundle that was loaded from b.ood. The log is line.db."""
    settings = Settings("127.0.0.1", port, token, max_bytes, queue)
    options = PageOptions(**{"shift_starts": SHIFTS, "idle_seconds": 600, "kept_bytes": 10**7} | page)
    source = BundleSource(Path("b.ood"), PLUGINS, "cpu")
    stop = threading.Event()
    with (
        opened(source, bundle, settings, options, Path("line.db"), watched, variant) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        done = thread.submit(server.run, stop)
        try:
            yield server
        finally:
            stop.set()
            done.result()


def port_of(server):
    return int(server.url.removeprefix("http://127.0.0.1:"))


@contextmanager
def serving(bundle, **options):
    """Yields the port."""
    with running(bundle, **options) as server:
        yield port_of(server)


def logged(log="line.db"):
    """Returns the verdicts in a log."""
    with VerdictLog(Path(log)) as opened:
        return [entry.verdict for entry in opened.entries()]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def ask(port, path="/score", body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, headers)
    answer = connection.getresponse()
    text = answer.read().decode()
    connection.close()
    return answer.status, json.loads(text) if "json" in answer.getheader("content-type") else text
