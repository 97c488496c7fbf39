"""`oodbench serve`: one station with its server, its operator's page and perhaps a watched folder."""

import datetime
import socket
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import uvicorn
from fastapi import FastAPI

from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.variants import known_variant
from oodbench.line.station.access import Access
from oodbench.line.station.listening import Settings, listen
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.operator.models import BundleSource, Models
from oodbench.line.station.operator.rejects import Rejects, holding_to_limit, rejects_folder
from oodbench.line.station.operator.routes import page_routes
from oodbench.line.station.operator.screen import Screen
from oodbench.line.station.operator.shifts import ShiftCounts
from oodbench.line.station.operator.updating import Updater
from oodbench.line.station.server import make_app
from oodbench.line.station.station import Station
from oodbench.line.station.watcher import watching

LAST_ANSWERS_SECONDS = 10  # for which requests that are under way may delay a stop
_IDLE = 0.05  # seconds between two looks at whether to stop


@dataclass(frozen=True)
class PageOptions:
    """The options of `oodbench serve` that concern the operator's page."""

    shift_starts: Sequence[datetime.time]
    idle_seconds: float
    kept_bytes: int  # of the rejects' files
    as_given: bool = False  # the bundle itself judges, and not its updates from the page


@dataclass(frozen=True)
class Watched:
    """A folder to watch, with the other arguments of `watching.watch`."""

    folder: Path
    table: Path
    overlays: Path | None = None
    extra: Sequence[str] = ()


@dataclass(frozen=True)
class Server:
    """A station that is ready to run, and whose port is open."""

    station: Station
    url: str
    page_url: str  # with the token, if none was given. A browser does not send what follows the #
    app: FastAPI
    listener: socket.socket
    log: Path
    watched: Watched | None
    variant: str | None

    def run(self, stop: Event) -> None:
        """Answers requests, and watches the folder, until `stop` is set. If either fails, both end."""
        config = uvicorn.Config(self.app, log_level="warning", timeout_graceful_shutdown=LAST_ANSWERS_SECONDS)
        http = uvicorn.Server(config)
        with ThreadPoolExecutor(1) as thread:
            answering = thread.submit(http.run, [self.listener])
            answering.add_done_callback(lambda _: stop.set())
            try:
                self._watch(stop)
            finally:
                http.should_exit = True
                answering.result()

    def _watch(self, stop: Event) -> None:
        watched = self.watched
        if watched:
            verdicts = watching.watch(
                self.station,
                watched.folder,
                watched.table,
                self.log,
                watched.overlays,
                watched.extra,
                stop,
                self.variant,
            )
            deque(verdicts, maxlen=0)  # the page shows them
        while not stop.is_set():
            time.sleep(_IDLE)


@contextmanager
def opened(
    source: BundleSource,
    bundle: Bundle,
    settings: Settings,
    page: PageOptions,
    log: Path,
    watched: Watched | None,
    variant: str | None = None,
) -> Iterator[Server]:
    """Puts a station together around the `bundle` that was loaded from `source`.

    `variant` is that of the requests and watched files that name none. By default they are recognised.
    """
    bundle.decoder.require_images("serve")
    variant = variant and known_variant(variant, bundle.variants)
    if watched:
        _check_can_watch(watched, bundle, log)
    listener, url = listen(settings)
    # The page has its own connection to the log, so that what it reads holds up no verdict.
    with listener, VerdictLog(log) as requests_log, VerdictLog(log) as page_log, holding_to_limit(log, page.kept_bytes):
        models = Models(source, bundle, page_log, page.as_given)
        del bundle  # so that its memory is freed once another has taken over
        station = models.station
        rejects = Rejects(page_log, page.kept_bytes)
        access = Access(settings.token)
        with closing(Updater(models, rejects, page_log)) as updater:
            counts = ShiftCounts(page_log, page.shift_starts)
            screen = Screen(models, rejects, updater, counts, page_log, page.idle_seconds)
            station.listeners += [screen.show, rejects.keep]
            app = make_app(station, settings, access, requests_log, screen.show_refusal, variant)
            app.include_router(page_routes(screen, rejects, updater, page_log, access))
            page_url = f"{url}/#token={access.token}" if access.is_open_on_loopback else f"{url}/"
            yield Server(station, url, page_url, app, listener, log, watched, variant)


def _check_can_watch(watched: Watched, bundle: Bundle, log: Path) -> None:
    """Raises an error if the options do not go with the bundle or with the log."""
    watching.check_can_watch(bundle, watched.folder, watched.table, log)
    kept = rejects_folder(log).resolve()
    if kept.is_relative_to(watched.folder.resolve()):
        raise InputError(
            f"Rejects are kept in {kept}, where --watch {watched.folder} would judge them again. "
            "Name a --log outside that folder."
        )
