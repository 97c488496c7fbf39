"""`oodbench serve`, over real connections on loopback."""

import errno
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
from PIL import Image

from oodbench.line.station.log import VerdictLog
from tests.line.station.support import ask, logged, serving, wait_until
from tests.support.line import PLUGIN_OPTION, SPOT, encoded, plate

TOKEN = "sixteen-letters-or-more"


def test_eight_clients_get_their_own_answers(bundle):
    bodies = [encoded(plate(seed, SPOT if seed % 3 == 0 else None)) for seed in range(300, 340)]
    bodies += [encoded(Image.new("RGB", (96, 64))), bodies[0][:400], encoded(Image.new("1", (10_000, 9_000)))]
    with serving(bundle) as port, ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda body: ask(port, body=body), bodies))
        assert ask(port, "/card") == (200, bundle.card)
        assert ask(port, "/health")[1]["waiting"] == 0
        assert set(ask(port, "/openapi.json")[1]["paths"]) == {"/score", "/card", "/health"}
    assert [status for status, _ in answers] == [200] * 41 + [422, 422]
    for (_, answer), verdict in zip(answers, bundle.stream(bodies), strict=True):
        assert (answer["verdict"], answer["error"]) == (verdict.verdict, verdict.error)
        assert answer["score"] == (None if verdict.pixels is None else verdict.score)
        assert answer["boxes"] == [list(box) for box in verdict.boxes]
    on_record = {one.id: (one.verdict, one.time, one.model) for one in logged()}
    assert on_record == {answer["id"]: (answer["verdict"], answer["time"], bundle.model) for _, answer in answers}
    assert len(on_record) == len(bodies)


def test_a_sound_image_without_a_score_is_no_fault_of_the_request(bundle, monkeypatch):
    monkeypatch.setattr(bundle.fitted.detector, "score", lambda batch: 1 / 0)
    with serving(bundle) as port:
        status, answer = ask(port, body=encoded(plate(0)))
    assert (status, answer["verdict"], answer["score"]) == (200, "error", None)


def test_only_the_bytes_of_an_image_are_taken(bundle):
    with serving(bundle, max_bytes=30_000) as port:
        for body in (b"plates/test/good/100.png", b'{"file": "plates"}', b"", b"--form\r\n" + encoded(plate(0))):
            assert ask(port, body=body)[0] == 415
        assert ask(port, body=b"", **{"Content-Length": "9000000000"})[0] == 413  # answered with no byte of it sent
        assert ask(port, body=iter([b"\x89PNG" * 10_000]))[0] == 413  # in chunks, without a length
        for query in ("box=a", "box=0,0,1,1", "feature=typo", "variant=typo"):
            assert ask(port, f"/score?{query}", encoded(plate(0)))[0] == 422
        assert ask(port, "/card", Host="factory.example")[0] == 403
        assert ask(port, body=encoded(plate(0)), Origin="http://factory.example")[0] == 403


def test_forms_serial_numbers_and_a_full_disk(bundle, monkeypatch):
    image = encoded(plate(0, SPOT))
    with serving(bundle) as port, httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        head = client.head("/health")
        assert (head.status_code, head.content, client.get("/health").json()["model"]) == (200, b"", bundle.model)
        assert client.post("/score", files={"image": ("a.png", image)}).json()["verdict"] == "bad"
        first = client.post("/score", files={"file": ("b.png", image)}, data={"id": "SN1"}).json()
        assert client.post("/score?id=SN1", content=image).json() == first  # as after an answer that was lost
        client.post("/score?id=SN1", content=encoded(plate(1, SPOT)))
        for files in ({"a": image, "b": image}, {"a": (None, "a.png")}):
            assert client.post("/score", files=files).status_code == 415
        for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
            assert client.post("/score", content=image, headers={"Content-Type": kind}).status_code == 415

        def no_room(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as full_disk:
            full_disk.setattr(VerdictLog, "add", no_room)
            assert client.post("/score?id=SN2", content=image).status_code == 507
            assert "No space left" in client.get("/health").json()["warning"]
        assert client.post("/score?id=SN2", content=image).status_code == 200
        assert not client.get("/health").json()["warning"]
    expected = [("a.png", "a.png"), ("SN1", "b.png"), ("SN1", "the request"), ("SN2", "the request")]
    assert [(one.id, one.file) for one in logged()] == expected


def test_overload_is_answered_at_once(bundle, monkeypatch):
    may_go_on = threading.Event()
    score = bundle.fitted.detector.score
    monkeypatch.setattr(bundle.fitted.detector, "score", lambda batch: may_go_on.wait() and score(batch))
    with serving(bundle, queue=1) as port, ThreadPoolExecutor(1) as client:
        first = client.submit(ask, port, body=encoded(plate(0)))
        wait_until(lambda: ask(port, "/health")[1]["waiting"])
        refused, _ = ask(port, body=b"")
        may_go_on.set()
        assert (refused, first.result()[0]) == (503, 200)


def test_stalled_uploads_shut_nobody_out_and_hold_limited_memory(bundle):
    start = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30000\r\n\r\n"
    with serving(bundle, max_bytes=30_000, queue=16) as port, ExitStack() as open_sockets:
        stalled = [open_sockets.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(20)]
        for connection in stalled:
            connection.sendall(start + bytes(29_000))
        wait_until(lambda: len(select.select(stalled, [], [], 0)[0]) == 4)  # 16 of them fit
        assert select.select(stalled, [], [], 0)[0][0].recv(12) == b"HTTP/1.1 408"
        assert ask(port, body=encoded(plate(0)))[0] == 200


def test_a_token(bundle, cli):
    body = encoded(plate(0))
    with serving(bundle, token=TOKEN) as port:
        assert [ask(port, body=body)[0], ask(port, "/card")[0], ask(port, "/health")[0]] == [401, 401, 200]
        assert ask(port, body=body, Authorization="Bearer wröng")[0] == 401
        assert ask(port, body=body, Authorization=f"Bearer {TOKEN}", Host="factory.example")[0] == 200
        assert "Cannot listen" in cli("serve", "b.ood", "--port", port, *PLUGIN_OPTION)[2]
    assert "needs a token" in cli("serve", "no bundle, so that it can never listen", "--host", "0.0.0.0")[2]
    assert "16 or more" in cli("serve", "b.ood", "--token", "short")[2]


def test_a_refused_part_has_its_error_on_record(bundle):
    image = encoded(plate(0))
    with (
        serving(bundle, max_bytes=30_000) as port,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        answers = [
            client.post("/score?id=empty"),
            client.post("/score?id=empty"),  # which adds no second verdict
            client.post("/score", content=b"names no part"),
            client.post("/score", files={"image": ("a.png", b"text")}, data={"id": "form"}),
            client.post("/score?id=large", content=bytes(30_001)),
            client.post("/score?id=query&product=capsule", content=image),
            client.post("/score", files={"image": ("b.png", image)}, data={"product": "capsule"}),
        ]
        state = client.get("/operator/state").json()
    assert [answer.status_code for answer in answers] == [415, 415, 415, 415, 413, 422, 422]
    assert "curl" in answers[0].json()["detail"]
    assert [one.id for one in logged()] == ["empty", "form", "large", "query", "b.png"]
    assert {(one.verdict, one.model, "curl" in one.error) for one in logged()} == {("error", bundle.model, False)}
    assert (state["alarm"], state["present"]["error"]) == (None, "There is no parameter 'product'.")
    assert state["shift"]["counts"]["error"] == 5


def test_a_warning_of_drift_names_the_part(bundle, capsys):
    with serving(bundle) as port:
        for seed in range(10):
            ask(port, f"/score?id=SN{seed}%1B", encoded(plate(seed, SPOT)))
    assert "Warning: At SN9\\x1b: " in capsys.readouterr().err
