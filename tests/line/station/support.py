"""A server on loopback, and a client for it."""

import http.client
import json
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from oodbench.line.station.listening import Settings, listen
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.server import make_app


@contextmanager
def serving(bundle, token=None, max_bytes=64_000_000, queue=16):
    """Yields the port. The log is line.db."""
    settings = Settings("127.0.0.1", 0, token, max_bytes, queue)
    listener, url = listen(settings)
    log = VerdictLog(Path("line.db"))
    server = uvicorn.Server(uvicorn.Config(make_app(bundle, settings, log), log_level="error"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield int(url.removeprefix("http://127.0.0.1:"))
    finally:
        server.should_exit = True
        thread.join()
        log.close()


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
