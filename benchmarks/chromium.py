"""Starts the installed Chromium for the tests and the benchmark of report.html. No browser is downloaded."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def find_chromium() -> str | None:
    """Returns the program that OODBENCH_CHROMIUM names, or else one on the PATH."""
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    return os.environ.get("OODBENCH_CHROMIUM") or next(filter(None, found), None)


@contextmanager
def launched(program: str) -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*_QUIET, "--no-first-run", "--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()
