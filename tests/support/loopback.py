"""A file server on this machine that misbehaves on request, and stands in for the Hugging Face hub."""

import hashlib
import http.server
import socket
import threading
from dataclasses import dataclass
from email.message import Message

import pytest
from huggingface_hub import constants, file_download


@dataclass(frozen=True)
class Request:
    path: str
    headers: Message


class Host(http.server.ThreadingHTTPServer):
    """Serves `files` by path, whatever the query. Each GET is noted in `requests`, and uses up one of `faults`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.faults = []
        self.requests = []
        self.answers_head = True
        self.closing = threading.Event()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.files.get(self.path)
        if self.server.answers_head:
            self.answer(404 if content is None else 200, self.about(content or b""))
        else:
            self.server.closing.wait()

    def do_GET(self):
        host = self.server
        host.requests.append(Request(self.path, self.headers))
        fault = host.faults.pop(0) if host.faults else None
        content = host.files.get(self.path.partition("?")[0])
        if fault == "silent":
            host.closing.wait()
        elif fault == "page":
            self.answer(200, {"Content-Type": "text/html"}, b"\n<!DOCTYPE html><title>Sign in</title>")
        elif fault == "redirect":
            self.answer(302, {"Location": f"{self.path}?moved"})
        elif isinstance(fault, int):
            self.answer(fault, {})
        elif content is None:
            self.answer(404, {})
        else:
            self.send_file(content, fault)

    def send_file(self, content, fault):
        half = content[: len(content) // 2]
        if fault == "no length":
            self.answer(200, {}, half)
        elif fault == "no last chunk":
            self.answer(200, {"Transfer-Encoding": "chunked"}, b"%x\r\n%b\r\n" % (len(half), half))
        else:
            body = {"garble": content[::-1], "break": half, "stall": half}.get(fault, content)
            self.answer(200, self.about(content), body)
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
def host(monkeypatch, tmp_path):
    """Downloads are on, the hub is this server, and a look-up of any other host fails the test."""
    look_up = socket.getaddrinfo

    def only_loopback(name, *arguments, **options):
        if name != "127.0.0.1":
            pytest.fail(f"{name} is not this machine")
        return look_up(name, *arguments, **options)

    with Host() as server:
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        monkeypatch.setenv("no_proxy", "*")
        for name in ("OODBENCH_OFFLINE", "HF_HUB_OFFLINE", "OODBENCH_TIMEOUT"):
            monkeypatch.delenv(name, raising=False)
        stand_in_for_the_hub(server.url, tmp_path / "hub", monkeypatch)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def stand_in_for_the_hub(url, cache, monkeypatch):
    """The hub's client has read its variables on import, so only a new process would follow them."""
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    for module in (constants, file_download):  # which of them is read depends on the hub's version
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.5)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
