"""The routes of the operator's page. They serve its own scripts, so they are not in openapi.json."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi import Path as InPath

from oodbench import progress
from oodbench.errors import InputError, describe
from oodbench.line.station.access import Access
from oodbench.line.station.log import Mark, VerdictLog
from oodbench.line.station.operator.rejects import MOST_FILES, Rejects
from oodbench.line.station.operator.screen import Screen
from oodbench.line.station.operator.updating import Updater

WEB = Path(__file__).with_name("web")
LARGEST_SIDE = 2000  # pixels of a reject's picture
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Number = Annotated[int, InPath(ge=0, lt=2**63)]


def page_routes(screen: Screen, rejects: Rejects, updater: Updater, log: VerdictLog, access: Access) -> APIRouter:
    """Returns the page's files, which are open to all, and the routes that its scripts call."""
    files = {file.name: file for file in WEB.iterdir() if file.suffix in _TYPES}
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def page() -> Response:
        return page_file("page.html")

    @router.get("/operator/web/{name}")
    def page_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name].read_bytes(), media_type=_TYPES[files[name].suffix], headers=_HEADERS)

    guarded = APIRouter(prefix="/operator", dependencies=[Depends(access.admitted), Depends(_add_headers)])
    guarded.include_router(_watching_routes(screen, rejects, log))
    guarded.include_router(_updating_routes(updater), dependencies=[Depends(access.may_change_model)])
    router.include_router(guarded)
    return router


def _watching_routes(screen: Screen, rejects: Rejects, log: VerdictLog) -> APIRouter:
    router = APIRouter()

    @router.get("/state")
    def state(seen: int = 0, count: Annotated[int, Query(ge=0, le=MOST_FILES)] = 0) -> dict[str, Any]:
        with _explaining_failures():
            return screen.state(seen, count)

    @router.get("/rejects/{number}")
    def pictures(number: Number, side: Annotated[int, Query(ge=1, le=LARGEST_SIDE)], similar: bool = False) -> Any:
        with _explaining_failures():
            reject = rejects.get(number)
            return screen.pictures_of(reject, side, similar) if reject else {}

    @router.put("/rejects/{number}/{mark}")
    def set_mark(number: Number, mark: Mark) -> None:
        with _explaining_failures():
            if not rejects.get(number):
                raise InputError("That reject's picture is no longer kept.")
            log.set_mark(number, mark)

    @router.delete("/rejects/{number}/mark")
    def remove_mark(number: Number) -> None:
        with _explaining_failures():
            log.set_mark(number, None)

    return router


def _updating_routes(updater: Updater) -> APIRouter:
    router = APIRouter()

    @router.post("/update")
    def prepare() -> None:
        with _explaining_failures():
            updater.prepare()

    @router.post("/update/{attempt}/confirm")
    def confirm(attempt: str) -> None:
        with _explaining_failures():
            updater.confirm(attempt)

    @router.post("/update/{attempt}/accept")
    def accept(attempt: str) -> None:
        with _explaining_failures():
            updater.accept(attempt)

    @router.post("/update/{attempt}/discard")
    def discard(attempt: str) -> None:
        with _explaining_failures():
            updater.discard(attempt)

    @router.post("/undo/{model}")
    def undo(model: str) -> None:
        with _explaining_failures():
            updater.undo(model)

    return router


async def _add_headers(response: Response) -> None:
    response.headers.update(_HEADERS)


@contextmanager
def _explaining_failures() -> Iterator[None]:
    """Turns a refusal, or a disk that fails, into an answer that the page shows."""
    try:
        with progress.shown():
            yield
    except InputError as error:
        raise HTTPException(409, describe(error)) from error
    except OSError as error:
        raise HTTPException(507, f"Nothing was changed ({describe(error)}).") from error
