"""A server on loopback, and a client for it."""

import http.client
import json
import threading
from contextlib import contextmanager

import uvicorn

from oodbench.line.station.listening import Settings, listen
from oodbench.line.station.server import make_app


@contextmanager
def serving(bundle, token=None, max_bytes=64_000_000, queue=16):
    """Yields the port."""
    settings = Settings("127.0.0.1", 0, token, max_bytes, queue)
    listener, url = listen(settings)
    server = uvicorn.Server(uvicorn.Config(make_app(bundle, settings), log_level="error"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield int(url.removeprefix("http://127.0.0.1:"))
    finally:
        server.should_exit = True
        thread.join()


def ask(port, path="/score", body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, headers)
    answer = connection.getresponse()
    text = answer.read().decode()
    connection.close()
    return answer.status, json.loads(text) if "json" in answer.getheader("content-type") else text
