"""`oodbench serve`, over real connections on loopback."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from tests.line.station.support import ask, serving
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
        for query in ("box=a", "box=0,0,1,1", "feature=typo"):
            assert ask(port, f"/score?{query}", encoded(plate(0)))[0] == 422
        assert ask(port, "/card", Host="factory.example")[0] == 403


def test_overload_is_answered_at_once(bundle):
    with serving(bundle, queue=1) as port:
        with socket.create_connection(("127.0.0.1", port)) as slow:
            slow.sendall(b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n\x89PNG")
            while not ask(port, "/health")[1]["waiting"]:
                time.sleep(0.01)
            assert ask(port, body=b"\x89PNG")[0] == 503
        while ask(port, "/health")[1]["waiting"]:
            time.sleep(0.01)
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
