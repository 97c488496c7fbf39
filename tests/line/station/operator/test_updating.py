"""From marks to a model that takes over, outlasts a restart and is undone."""

import errno
import itertools
import multiprocessing
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.pictures import most_similar_good
from oodbench.line.station.serving import Watched
from oodbench.line.station.watcher import backlog
from tests.line.station.conftest import NEAREST
from tests.line.station.operator.support import STICKER, false_alarm, operating
from tests.line.station.support import logged, wait_until
from tests.support import products
from tests.support.line import PLUGINS, SPOT, encoded, export, load, plate


def test_an_update_takes_over_between_two_parts_of_the_server_and_the_watcher(learner, monkeypatch):
    monkeypatch.setattr(backlog, "SETTLE", 0.05)
    stained = false_alarm(learner, 300)
    old = learner.model
    Path("in").mkdir()
    Path("in/stained.png").write_bytes(stained)
    Path("stained.png").write_bytes(stained)
    is_done = threading.Event()

    def keep_sending(operator):
        count = 0
        while not is_done.wait(0.01):
            count += 1
            Path(f"in/{count}.png").write_bytes(stained)
            operator.send(f"SN{count}", stained)
        return count

    def wait_for_both(model):
        with VerdictLog(Path("line.db")) as log:
            after = log.last_number()
            sources = "SELECT DISTINCT source FROM verdicts WHERE model = ? AND number > ?"
            wait_until(lambda: len(log.execute(sources, model, after)) == 2)

    watched = Watched(Path("in"), Path("line.csv"))
    with operating(load("b.ood"), watched=watched) as operator, ThreadPoolExecutor(1) as camera:
        old_folder = operator.server.station.bundle.folder
        wait_until(lambda: operator.state()["rejects"])
        operator.mark("stained.png", "false_alarm")
        Path("in/stained.png").unlink()  # the update must not need it
        attempt = operator.step("update")
        assert [(change["before"], change["after"]) for change in attempt["changes"]] == [("bad", "good")]
        assert operator.state()["model"] == old
        sending = camera.submit(keep_sending, operator)
        try:
            wait_for_both(old)
            operator.step(f"update/{attempt['id']}/accept")
            new = operator.state()["model"]
            wait_for_both(new)
            assert operator.client.get("/health").json()["model"] == new
            assert new in operator.client.get("/card").text
            assert not old_folder.exists()
            operator.step(f"undo/{new}")
            wait_for_both(old)
        finally:
            is_done.set()
        wait_until(lambda: len(logged()) > 2 * sending.result())

    verdicts = sorted(logged(), key=lambda verdict: verdict.time)
    assert len(verdicts) == len({verdict.id for verdict in verdicts}) == 2 * sending.result() + 1
    assert [model for model, _ in itertools.groupby(verdict.model for verdict in verdicts)] == [old, new, old]
    assert len(pd.read_csv("line.csv")) == sending.result() + 1
    oodbench.update("b.ood", "by-hand.ood", good=["stained.png"], plugins=PLUGINS, quiet=True, device="cpu")
    (before,), (after,) = learner.stream([stained]), load("by-hand.ood").stream([stained])
    assert after.score == 0
    expected = {(old, "bad", before.score, before.threshold), (new, "good", after.score, after.threshold)}
    assert {(one.model, one.verdict, one.score, one.threshold) for one in verdicts} == expected


def test_updates_outlast_a_restart_and_are_undone_in_turn(learner, in_this_process, cli):
    images = [false_alarm(learner, seed) for seed in (300, 301)]
    models = [learner.model]
    with operating(learner) as operator:
        for position, image in enumerate(images):
            operator.send(f"SN{position}", image)
        for position in range(2):
            operator.mark(f"SN{position}", "false_alarm")
            assert operator.state()["update"]["false_alarms"] == 1
            operator.step(f"update/{operator.step('update')['id']}/accept")
            models.append(operator.state()["model"])
        assert "Mark a reject" in operator.refusal("update")

    with operating(load("b.ood")) as operator:
        state = operator.state()
        assert (state["model"], state["shift"]["counts"]["bad"]) == (models[2], 2)
        assert [(one["mark"], one["is_learnt"]) for one in state["rejects"]] == [("false_alarm", True)] * 2
        operator.step(f"undo/{models[2]}")
        assert "no longer the one in use" in operator.refusal(f"undo/{models[2]}")  # as from a second client
        assert [operator.send("again", image)["verdict"] for image in images] == ["good", "bad"]
    with operating(load("b.ood")) as operator:
        assert (operator.state()["model"], operator.state()["update"]["false_alarms"]) == (models[1], 1)

    assert cli("history", "line.db", "--mark", "false_alarm", "--out", "marked.csv")[0] == 0
    assert pd.read_csv("marked.csv")[["id", "mark"]].values.tolist() == [["SN0", "false_alarm"], ["SN1", "false_alarm"]]
    assert "false_alarm" in cli("history", "line.db", "--id", "SN1")[1]

    shutil.rmtree("line-models")
    with pytest.raises(oodbench.InputError, match="is missing.*--as-given"), operating(load("b.ood")):
        pass
    with operating(load("b.ood"), as_given=True) as operator:
        assert (operator.state()["model"], operator.state()["update"]["false_alarms"]) == (models[0], 2)

    export("nearest", "b.ood")  # as for another product, which must not be taught this one's parts
    with operating(load("b.ood")) as operator:
        assert (operator.state()["rejects"], operator.state()["update"]["false_alarms"]) == ([], 0)


def test_a_restart_judges_with_what_the_page_showed_or_says_why_not(learner, in_this_process):
    def prepared(operator, seed):
        operator.send(f"SN{seed}", false_alarm(learner, seed))
        operator.mark(f"SN{seed}", "false_alarm")
        return f"update/{operator.step('update')['id']}/accept"

    with operating(load("b.ood")) as first, operating(load("b.ood")) as second:
        first.step(prepared(first, 300))
        earlier = first.state()["model"]
        assert "Another server" in second.refusal(prepared(second, 301))
        first.step(prepared(first, 302))

    with operating(load("b.ood"), as_given=True), VerdictLog(Path("line.db")) as log:
        assert log.execute("SELECT count(*), count(undone) FROM updates") == [(2, 2)]
    assert len(list(Path("line-models").glob("*.ood"))) == 2

    Path("line.db").rename("last-month.db")
    with pytest.warns(UserWarning, match=f"judges without.*{earlier}"), operating(load("b.ood")) as operator:
        assert operator.state()["model"] == learner.model


def test_the_safeguards_hold_and_a_step_takes_only_what_its_client_saw(learner, in_this_process, monkeypatch):
    with operating(learner) as operator:
        for step, part_id in enumerate(["sticker", "right", "unmarked"]):
            lighter = plate(300, STICKER).point([min(level + step, 255) for level in range(256)] * 3)
            operator.send(part_id, encoded(lighter))
        operator.send("spot", encoded(plate(310, SPOT)))
        operator.mark("sticker", "false_alarm")
        operator.mark("right", "right")
        suspect = operator.step("update")
        assert (suspect["state"], [one["id"] for one in suspect["suspects"]]) == ("suspect", ["sticker"])
        assert "no longer on offer" in operator.refusal(f"update/{suspect['id']}/accept")

        operator.mark("spot", "false_alarm")  # nobody has confirmed this one
        ready = operator.step(f"update/{suspect['id']}/confirm")
        outcomes = {change["id"]: change["after"] for change in ready["changes"]}
        assert outcomes == {"sticker": "good", "right": "good", "unmarked": "good", "spot": "bad"}
        assert (ready["figures"][-1][1:], ready["lost"]) == (["1", "0"], 1)
        accept = f"update/{ready['id']}/accept"
        for part_id in ("sticker", "unmarked"):
            operator.mark(part_id, "right")
            assert "marks have changed" in operator.refusal(accept)
            operator.mark(part_id, "false_alarm")

        def no_room(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as full_disk:
            full_disk.setattr(VerdictLog, "add_model", no_room)
            assert operator.client.post(f"/operator/{accept}").status_code == 507
        assert not list(Path("line-models").glob("*.ood"))
        assert operator.step(f"update/{ready['id']}/discard") is None
        assert operator.state()["model"] == learner.model

        shutil.rmtree("line-models")
        export("nearest", "b.ood")
        assert "has been replaced" in operator.step(f"update/{operator.step('update')['id']}/confirm")["refusal"]


def test_a_variant_keeps_its_own_threshold_and_pictures_through_an_update(monkeypatch, in_this_process):
    monkeypatch.setattr(products, "PLUGIN", products.PLUGIN + NEAREST)
    products.save_products("products", {"smooth": 50, "rough": 50})
    products.run_products("nearest")
    export("nearest", "b.ood", images=True)
    bundle = load("b.ood")
    (mislabelled,) = bundle.stream([products.product("smooth", 900)], variant="rough")
    assert np.std(most_similar_good(bundle, mislabelled, (48, 32))) > 15  # a rough plate, though a smooth one is nearer

    Path("in").mkdir()
    Path("camera").mkdir()
    Path("in/Smooth").symlink_to("../camera")
    products.product("smooth", 900, spot=25).save("camera/spot.png")
    with operating(bundle, watched=Watched(Path("in"), Path("line.csv")), variant="Rough") as operator:
        wait_until(lambda: operator.state()["rejects"])
        operator.send("SN1", encoded(products.product("rough", 901)))
        state = operator.state()
        thresholds = bundle.record.threshold_values
        assert (state["rejects"][0]["variant"], state["present"]["variant"]) == ("smooth", "rough")
        assert [threshold for _, threshold, _ in state["trend"]] == [thresholds["smooth"], thresholds["rough"]]
        operator.mark("spot.png", "false_alarm")
        attempt = operator.step(f"update/{operator.step('update')['id']}/confirm")
        assert {"Threshold of smooth", "Threshold of rough"} < {title for title, _, _ in attempt["figures"]}
        operator.step(f"update/{attempt['id']}/accept")
        answer = operator.client.post("/score?variant=smooth", content=Path("camera/spot.png").read_bytes()).json()
        assert (answer["variant"], answer["verdict"]) == ("smooth", "good")
        products.product("smooth", 902).save("in/in-no-subfolder.png")
        wait_until(lambda: len(logged()) == 4)
        assert logged()[-1].variant == "rough"
        assert operator.send("SN3", encoded(products.product("smooth", 903)))["variant"] == "rough"


def test_an_update_that_is_being_prepared_ends_when_it_is_discarded_or_the_server_stops(learner):
    def workers():
        return set(multiprocessing.active_children())

    others = workers()
    with operating(learner) as operator:
        operator.send("SN1", false_alarm(learner, 300))
        operator.mark("SN1", "false_alarm")
        Path("plates.py").write_text("import time; time.sleep(600)")  # for the update's process, which loads it anew
        operator.client.post("/operator/update")
        assert "being prepared already" in operator.refusal("update")
        assert operator.step(f"update/{operator.state()['update']['attempt']['id']}/discard") is None
        assert workers() <= others
        operator.client.post("/operator/update")
        wait_until(lambda: workers() - others)
    assert workers() <= others


def test_a_learnt_part_that_is_really_bad_is_warned_of_until_the_update_is_undone(learner, in_this_process):
    images = {f"SN{seed}": false_alarm(learner, seed) for seed in (300, 301)}
    with operating(load("b.ood")) as operator:
        for part_id, image in images.items():
            operator.send(part_id, image)
        for part_id in images:
            operator.mark(part_id, "false_alarm")
            operator.step(f"update/{operator.step('update')['id']}/accept")
        operator.mark("SN301", "right")
        assert "SN301. Such parts may pass. Undo the last update," in operator.state()["warnings"][0]
        operator.mark("SN301", "false_alarm")
        assert not operator.state()["warnings"]

        operator.mark("SN300", "right")
        export("nearest", "b.ood")  # which must not keep the first update from being undone
        for remedy in ("Undo the last 2 updates", "Undo the last update"):
            assert remedy in operator.state()["warnings"][0]
            operator.step(f"undo/{operator.state()['model']}")
        assert (operator.state()["warnings"], operator.state()["model"]) == ([], learner.model)
