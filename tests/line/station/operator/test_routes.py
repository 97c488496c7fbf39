"""Who may see the page's pictures, mark its rejects and change the model."""

import errno
import shutil
import time
from pathlib import Path
from unittest.mock import Mock

import httpx2
import pytest

from oodbench.line.station.serving import Watched
from oodbench.line.station.watcher import backlog, intake
from tests.line.station.operator.support import TOKEN, operating
from tests.line.station.support import ask, port_of, wait_until
from tests.support.line import SPOT, encoded, plate

WATCHING = ["GET state", "GET rejects/1?side=50", "PUT rejects/1/right", "DELETE rejects/1/mark"]
CHANGING = ["POST update", "POST update/a/confirm", "POST update/a/accept", "POST update/a/discard", "POST undo/a"]


def statuses(server, requests, **headers):
    with httpx2.Client(base_url=f"{server.url}/operator/", headers=headers, trust_env=False) as client:
        return {client.request(*request.split()).status_code for request in requests}


def test_without_a_given_token_only_this_machine_looks_and_the_model_is_still_locked(bundle):
    with operating(bundle) as operator:
        server = operator.server
        operator.send("SN1", encoded(plate(0, SPOT)))
        assert statuses(server, WATCHING) == statuses(server, WATCHING, Origin=server.url) == {200}
        assert statuses(server, CHANGING) == statuses(server, CHANGING, Authorization=f"Bearer {TOKEN}") == {401}
        for foreign in ({"Origin": "http://factory.example"}, {"Origin": "null"}, {"Host": "factory.example"}):
            assert statuses(server, WATCHING + CHANGING, **foreign) == {403}
        assert statuses(server, ["POST rejects/1/right", "GET rejects/1/right", "GET update"]) == {405}
        assert statuses(server, ["PUT rejects/1/wrong", f"PUT rejects/{2**70}/right", "GET state?count=-1"]) == {422}
        assert statuses(server, ["PUT rejects/2/right"]) == {409}
        assert statuses(server, ["GET web/..%2Froutes.py"]) == {404}
        assert "cannot be updated" in operator.refusal("update")

        token = server.page_url.partition("#token=")[2]
        for path in ("/", "/operator/state", "/operator/rejects/1?side=50"):
            answer = operator.client.get(path)
            assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
            assert (answer.headers["cache-control"], token in answer.text) == ("no-store", False)
    with operating(bundle) as operator:
        assert token not in operator.server.page_url


def test_a_given_token_guards_the_pictures_too(bundle):
    with operating(bundle, token=TOKEN) as operator:
        server = operator.server
        operator.send("SN1", encoded(plate(0, SPOT)))
        assert TOKEN not in server.page_url
        assert statuses(server, WATCHING + CHANGING) == {401}
        assert statuses(server, WATCHING, Authorization=f"Bearer {TOKEN}", Host="factory.example") == {200}
        assert statuses(server, ["GET web/page.html", "GET web/main.js"]) == {200}
        assert statuses(server, ["POST ../score"]) == {401}
        assert operator.state()["alarm"] is None  # a stranger cannot raise one


def test_the_page_follows_every_answer(bundle, monkeypatch):
    good, bad = encoded(plate(100)), encoded(plate(0, SPOT))
    with operating(bundle) as operator:
        for part_id, image in (("SN1", bad), ("SN2", good), ("SN1", bad)):  # the last gets its recorded verdict
            operator.send(part_id, image)
        state = operator.state()
        assert (state["present"]["id"], state["shift"]["counts"]["bad"], len(state["rejects"])) == ("SN1", 1, 1)

        monkeypatch.setattr("oodbench.line.station.operator.screen._duration", float)
        age = operator.state()["present"]["age"]
        shown = time.monotonic()
        operator.send("SN1", bad)  # from a controller that is stuck, which must not pass for a new part
        since_shown = time.monotonic() - shown
        assert operator.state()["present"]["age"] >= age + since_shown


def test_a_request_that_fails_leaves_no_good_verdict_on_the_page(bundle, monkeypatch):
    with operating(bundle) as operator:
        operator.send("SN1", encoded(plate(100)))
        monkeypatch.setattr(bundle, "stream", lambda _: 1 / 0)  # as when its locator cannot start
        assert ask(port_of(operator.server), body=encoded(plate(0, SPOT)))[0] == 500
        assert "division by zero" in operator.state()["alarm"]["cause"]


@pytest.mark.filterwarnings("ignore:.*is gone")
def test_an_incomplete_frame_ends_the_last_good_and_its_late_error_replaces_no_later_part(bundle, monkeypatch):
    monkeypatch.setattr(backlog, "SETTLE", 0.05)
    monkeypatch.setattr(backlog, "LONG_WRITE", 0.2)
    Path("in").mkdir()

    def warnings():
        return " ".join(operator.state()["warnings"])

    def wait_for_part(name):
        wait_until(lambda: (operator.state()["present"] or {"id": ""})["id"].endswith(name))

    with operating(bundle, watched=Watched(Path("in"), Path("line.csv"))) as operator:
        plate(100).save("in/good.png")
        wait_for_part("good.png")
        assert operator.state()["alarm"] is None
        Path("in/cut.png").write_bytes(encoded(plate(1))[:400])
        wait_until(lambda: operator.state()["alarm"])
        assert "in/cut.png" in operator.state()["alarm"]["cause"]

        plate(0, SPOT).save("in/bad.png")
        wait_for_part("bad.png")
        assert (operator.state()["alarm"], "in/cut.png" in warnings()) == (None, True)
        monkeypatch.setattr(backlog, "PATIENCE", 0)
        wait_until(lambda: "in/cut.png, has got the verdict ERROR" in warnings())
        state = operator.state()
        assert (state["present"]["verdict"], state["shift"]["counts"]["error"]) == ("bad", 1)

        Path("in/last.png").touch()
        wait_for_part("last.png")  # no later part has come, so its error is the present verdict
        shutil.rmtree("in")
        wait_until(lambda: "in is gone" in warnings())
        Path("in").mkdir()
        wait_until(lambda: "is gone" not in warnings())


@pytest.mark.filterwarnings("ignore:.*cannot be read")
def test_an_unreadable_folder_is_named_while_it_is_so(bundle, monkeypatch):
    monkeypatch.setattr(intake, "RESCAN", 0.05)
    Path("in/locked").mkdir(parents=True)
    with operating(bundle, watched=Watched(Path("in"), Path("line.csv"))) as operator:
        with monkeypatch.context() as locked:
            locked.setattr(intake, "is_run_directory", Mock(side_effect=OSError(errno.EACCES, "Permission denied")))
            wait_until(lambda: "locked cannot be read (Permission denied)" in str(operator.state()["warnings"]))
        wait_until(lambda: not operator.state()["warnings"])
