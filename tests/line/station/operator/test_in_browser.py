"""The operator's page in a browser, on two screens at once."""

import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from oodbench.line.station.operator.models import Models
from tests.line.station.operator.support import STICKER, TOKEN, false_alarm, operating
from tests.line.station.support import port_of
from tests.report.page.conftest import browser  # noqa: F401
from tests.support.line import SPOT, encoded, load, plate

AWKWARD = "<img src=x onerror=alert(1)>\"'&amp;"
expect.set_options(timeout=30_000)


@pytest.fixture
def screen(browser):  # noqa: F811
    """Opens a tab. The test fails on an error of a script, a dialog of the browser, or a request to another server."""
    pages, faults = [], []

    def call(url):
        pages.append(page := browser.new_page())
        origin = url.rpartition("/")[0]
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith((origin, "data:")) or faults.append(request.url))
        page.goto(url)
        return page

    yield call
    for page in pages:
        page.close()
    assert not faults


def button(page, name, within="body"):
    return page.locator(within).get_by_role("button", name=name, exact=True)


def card(part_id):
    return f'#rejects li:has(.name:text-is("{part_id}"))'


def mark(page, part_id, name):
    """A card that has just moved takes no mark, so this waits as a person would."""
    expect(page.locator(f"{card(part_id)} img")).to_be_visible()
    page.wait_for_timeout(700)
    button(page, name, card(part_id)).click()


def enter_token(page, token):
    page.fill("#token:visible", token)
    button(page, "Go on").click()


def test_two_operators_mark_update_and_undo(learner, screen, in_this_process, monkeypatch):
    may_load = threading.Event()
    take_over = Models.take_over
    monkeypatch.setattr(Models, "take_over", lambda *arguments: may_load.wait(60) and take_over(*arguments))
    stained = false_alarm(learner, 300)
    with operating(learner) as operator:
        first, second = screen(operator.server.page_url), screen(f"{operator.server.url}/")
        expect(first.locator("#verdict")).to_have_text("Waiting")
        assert "token" not in first.url
        operator.send("fine", encoded(plate(0)))
        expect(first.locator("#verdict")).to_have_text("good")
        operator.send("stained", stained)
        operator.send("sticker", encoded(plate(301, STICKER)))
        answer = operator.send(AWKWARD, encoded(plate(302, SPOT)))
        for page in (first, second):
            expect(page.locator("#part")).to_contain_text(AWKWARD)
            expect(page.locator("#verdict")).to_have_text("bad")
            expect(page.locator("#evidence img:visible")).to_have_count(2)
            score, threshold = (f"{answer[name]:.4g}" for name in ("score", "threshold"))
            expect(page.locator("#evidence .gauge")).to_have_text(f"Score {score} is above the threshold {threshold}")
            expect(page.locator("#counts dd")).to_have_text(["1", "3", "0", "0"])
            expect(page.locator("#rejects .name")).to_have_text([AWKWARD, "sticker", "stained"])
        words = """async (score) => {
            const { scoreText } = await import(new URL("evidence.js", document.querySelector("script[src]").src));
            return scoreText({ score, threshold: 1.56024 });
        }"""
        assert first.evaluate(words, 1.5601) == "Score 1.5601 is below the threshold 1.5602"
        assert first.evaluate(words, 1.56024) == "Score 1.56 equals the threshold"
        assert first.get_attribute("#trend .rejected", "d").count("M") == 3
        for width, height in ((1024, 600), (390, 800), (1280, 800)):
            first.set_viewport_size({"width": width, "height": height})
            assert first.evaluate("document.documentElement.scrollWidth") <= width
            assert min(one.bounding_box()["height"] for one in first.locator("button:visible").all()) >= 48

        mark(first, "stained", "False alarm")
        mark(second, "sticker", "False alarm")
        expect(button(second, "False alarm", card("stained"))).to_have_attribute("aria-pressed", "true")
        button(first, "Learn 2 false alarms").click()
        expect(first.locator("#preview h2")).to_have_text("These look like real defects")
        expect(first.locator("#preview .name")).to_have_text(["sticker"])
        button(first, "Really bad", "#preview").click()
        button(first, "Prepare again").click()
        expect(first.locator("#preview tr").nth(1).locator("td")).to_have_text(
            ["False alarms that are rejected, of 1", "1", "0"]
        )
        assert operator.send("before", stained)["verdict"] == "bad"

        button(second, "Show the update").click()
        button(second, "Accept").click()
        enter_token(second, TOKEN)
        expect(second.locator("#question-text")).to_contain_text("That is not the token")
        assert operator.state()["model"] == learner.model
        enter_token(second, operator.server.page_url.partition("#token=")[2])
        for page in (first, second):
            expect(page.locator("#model-note")).to_have_text("Accepted. The new model is loading.")
        may_load.set()
        expect(first.locator("#preview")).to_be_hidden()
        after = operator.send("after", stained)
        assert (after["verdict"], after["model"] == learner.model) == ("good", False)
        expect(first.locator("#model")).to_contain_text(after["model"])
        expect(first.locator(f"{card('stained')} .note")).to_have_text("Learnt as good")

        button(first, "Undo update").click()
        button(first, "Undo").click()
        expect(second.locator("#model")).to_contain_text(learner.model)
        assert operator.send("undone", stained)["verdict"] == "bad"


def test_a_good_verdict_never_stays_when_it_is_not_current(bundle, screen, monkeypatch):
    good = encoded(plate(100))

    def shows(title):
        expect(page.locator("#verdict")).to_have_text(title)
        assert page.locator("#evidence img:visible").count() == (title == "good")

    with operating(bundle, token=TOKEN) as operator:
        port = port_of(operator.server)
        assert operator.send("SN1", good)["verdict"] == "good"
        page = screen(operator.server.page_url)
        shows("Locked")
        enter_token(page, f" {TOKEN} ")
        shows("good")
        expect(page.locator("#model-note")).to_contain_text("cannot be updated")
        expect(page.locator("#update")).to_be_hidden()

        operator.client.post("/score", content=b"no image")
        shows("No verdict")
        expect(page.locator("#cause")).to_have_text("An image was refused. What was sent is no image file.")
        operator.client.post("/score?id=cut", content=good[:400])
        shows("error")
        expect(page.locator("#cause")).not_to_contain_text("Error:")
        operator.send("SN2", good)
        shows("good")
        for seed in range(8):
            operator.send(f"bad {seed}", encoded(plate(seed, SPOT)))
        expect(page.locator("#warnings")).to_contain_text("8 of the last 10 are flagged")
        operator.send("SN3", good)
        shows("good")

        has_recovered = threading.Event()
        with monkeypatch.context() as hung:
            hung.setattr("oodbench.line.station.operator.screen.Screen.state", lambda *_: has_recovered.wait(60))
            shows("No connection")
        has_recovered.set()
        shows("good")
    shows("No connection")

    with operating(load("b.ood"), token=TOKEN, port=port, idle_seconds=0.5) as operator:
        operator.send("SN4", good)
        expect(page.locator("#counts dd")).to_have_text(["4", "8", "0", "1"])
        shows("No frames")
        page.set_viewport_size({"width": 390, "height": 500})
        page.locator("#rejects li").last.scroll_into_view_if_needed()
        expect(page.locator("#strip")).to_be_in_viewport()
        expect(page.locator("#strip")).to_have_text("Line now: No frames")


def test_a_held_card_shows_its_mark_after_newer_rejects_have_displaced_it(bundle, screen):
    bad = encoded(plate(0, SPOT))
    keep_touching = """(list) => {
        const touch = () => list.dispatchEvent(new Event("pointermove"));
        touch();
        setInterval(touch, 100);
    }"""
    with operating(bundle) as operator:
        for number in range(12):
            operator.send(f"bad {number}", bad)
        page = screen(operator.server.page_url)
        expect(page.locator("#rejects li")).to_have_count(12)
        page.locator("#rejects").evaluate(keep_touching)
        operator.send("newer", bad)
        expect(page.locator("#older")).to_be_visible()
        for is_down, recorded in (("true", "false_alarm"), ("false", None)):
            mark(page, "bad 0", "False alarm")
            expect(button(page, "False alarm", card("bad 0"))).to_have_attribute("aria-pressed", is_down)
            assert operator.state()["rejects"][-1]["mark"] == recorded


def test_a_message_waits_for_the_one_that_is_open(bundle, screen):
    tell_twice = """async () => {
        const { askOperator } = await import(new URL("question.js", document.querySelector("script[src]").src));
        askOperator("The first step failed.");
        askOperator("The second step failed.");
    }"""
    with operating(bundle) as operator:
        page = screen(operator.server.page_url)
        page.evaluate(tell_twice)
        for text in ("The first step failed.", "The second step failed."):
            expect(page.locator("#question-text")).to_have_text(text)
            page.click("#question .close")
        expect(page.locator("#question")).to_be_hidden()


def test_a_page_that_stays_open_keeps_no_card_of_another_log(bundle, screen):
    with operating(bundle) as operator:
        operator.send("bolt", encoded(plate(0, SPOT)))
    Path("line.db").rename("bolts.db")
    with operating(bundle) as operator:
        port = port_of(operator.server)
        operator.send("nut", encoded(plate(1, SPOT)))
        page = screen(operator.server.page_url)
        expect(page.locator("#rejects .name")).to_have_text(["nut"])
    Path("bolts.db").replace("line.db")  # whose reject has the same number
    with operating(bundle, port=port):
        expect(page.locator("#rejects .name")).to_have_text(["bolt"])
