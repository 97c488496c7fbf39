"""Opens pages in Chromium."""

from pathlib import Path

import pytest

from chromium import find_chromium, launched


@pytest.fixture(scope="module")
def browser():
    """It ends with each module, because Playwright keeps an event loop running in the thread."""
    if not (program := find_chromium()):
        pytest.skip("Chromium is not installed")
    with launched(program) as started:
        yield started.new_context(viewport={"width": 1280, "height": 900})


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails on any message in the console, error, dialog, or request beyond the pages."""
    page, faults, opened = browser.new_page(), [], set()
    page.set_default_timeout(20_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url in opened or faults.append(request.url))

    def call(file):
        opened.add(url := Path(file).resolve().as_uri())
        page.goto(url)
        page.wait_for_selector("body[data-ready]")
        return page

    yield call
    page.close()
    assert not faults
