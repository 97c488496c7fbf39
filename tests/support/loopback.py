"""A file server on this machine that misbehaves on request, and stands in for the Hugging Face hub."""

import hashlib
import http.server
import socket
import threading
from dataclasses import dataclass

import pytest

from oodbench.data.sources import downloading


@dataclass(frozen=True)
class Request:
    path: str
    start: int


class Host(http.server.ThreadingHTTPServer):
    """Serves `files` by path. Each GET first uses up one of `faults`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.requests, self.pauses = {}, [], [], []
        self.closing = threading.Event()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.files.get(self.path)
        self.answer(404 if content is None else 200, self.about(content or b""))

    def do_GET(self):
        host, start = self.server, int(self.headers.get("Range", "bytes=0-")[6:-1])
        host.requests.append(Request(self.path, start))
        fault, content = host.faults.pop(0) if host.faults else None, host.files.get(self.path)
        if fault == "silent":
            host.closing.wait()
        elif fault == "page":
            self.answer(200, {"Content-Type": "text/html"}, b"\n<!DOCTYPE html><title>Sign in</title>")
        elif isinstance(fault, int):
            self.answer(fault, {"Retry-After": 7} if fault == 429 else {})
        elif content is None:
            self.answer(404, {})
        elif fault == "no length":
            self.answer(200, {}, content[: len(content) // 2])
        else:
            self.send_file(content, 0 if fault == "no ranges" else start, fault)

    def send_file(self, content, start, fault):
        body, headers = content[start:], self.about(content) | {"Content-Length": len(content) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if fault == "garble":
            body = body[::-1]
        if fault in ("break", "stall"):
            body = body[: len(body) // 2]
        self.answer(206 if start else 200, headers, body)
        if fault == "stall":
            self.server.closing.wait()

    def about(self, content):
        tag = hashlib.sha1(content).hexdigest()
        return {"ETag": f'"{tag}"', "Content-Length": len(content), "X-Repo-Commit": "a" * 40}

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    """Downloads are on, pauses are recorded and not waited for, and a look-up of any other host fails the test."""
    look_up = socket.getaddrinfo

    def only_loopback(name, *arguments, **options):
        if name != "127.0.0.1":
            pytest.fail(f"{name} is not this machine")
        return look_up(name, *arguments, **options)

    with Host() as server:
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        monkeypatch.setattr(downloading, "sleep", server.pauses.append)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("no_proxy", "*")
        for name in ("OODBENCH_OFFLINE", "HF_HUB_OFFLINE", "OODBENCH_TIMEOUT"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
