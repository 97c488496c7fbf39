"""The routes by which programs get verdicts over HTTP. This module needs the extra `serve`."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from oodbench.errors import describe
from oodbench.line.station.access import Access
from oodbench.line.station.answers import Answer, Health
from oodbench.line.station.listening import Settings
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.request_judge import RequestJudge, refused_part
from oodbench.line.station.station import Station
from oodbench.line.station.uploads import UPLOAD_SECONDS, Refusal, Upload, Uploads

_FILE = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"image": _FILE}}},
    },
}
_FAILURES: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong"},
    408: {"description": f"The body stalled, or took over {UPLOAD_SECONDS} s to arrive"},
    413: {"description": "The body is too large"},
    415: {"description": "The body is not an image file, or a form with one"},
    422: {"description": "The image is damaged, or a parameter is wrong or unknown"},
    503: {"description": "Too many requests are waiting; try again"},
    507: {"description": "The verdict could not be put on record, as on a full disk; try again"},
}


def make_app(
    station: Station,
    settings: Settings,
    access: Access,
    log: VerdictLog,
    on_refusal: Callable[[str], None],
    variant: str | None,
) -> FastAPI:
    """Returns the routes for programs. The docstring of each is its description in openapi.json.

    `on_refusal` is told why, whenever a client that was let in gets no verdict for its image. `variant` is that of
    the requests that name none.
    """
    scoring_thread = ThreadPoolExecutor(1)  # images are decoded in turn, so memory does not grow with the clients
    uploads = Uploads(settings.max_bytes, settings.queue * settings.max_bytes)
    judge = RequestJudge(station, log, variant)
    waiting = 0

    # FastAPI's own pages would make the browser run scripts from the internet.
    app = FastAPI(
        title="oodbench", version=version("oodbench"), summary="Verdicts on images", docs_url=None, redoc_url=None
    )

    admitted = Depends(access.admitted)

    @contextmanager
    def reporting_refusals() -> Iterator[None]:
        try:
            yield
        except HTTPException as refusal:
            on_refusal(f"An image was refused. {refusal.cause if isinstance(refusal, Refusal) else refusal.detail}")
            raise
        except Exception as error:
            on_refusal(f"An image could not be judged ({describe(error)}).")
            raise

    def check_room() -> None:
        if waiting >= settings.queue:
            raise HTTPException(503, f"{waiting} requests are waiting. Try again.", {"Retry-After": "1"})

    async def in_turn(work: Callable[..., Any], *arguments: object) -> Any:
        nonlocal waiting
        check_room()
        waiting += 1
        try:
            return await asyncio.wrap_future(scoring_thread.submit(work, *arguments))
        finally:
            waiting -= 1

    @app.get("/docs", response_class=HTMLResponse, include_in_schema=False)
    async def docs() -> str:
        from oodbench.line.station.api_page import api_page  # it loads the reports' writers, which scoring does without

        return api_page(app.openapi())

    @app.get("/health")
    @app.head("/health", include_in_schema=False)
    async def health() -> Health:
        """Answers also while the queue is full, and needs no token."""
        bundle = station.bundle
        warning = station.log_fault.message or bundle.warning
        return Health(status="ok", detector=bundle.record.name, waiting=waiting, warning=warning, model=bundle.model)

    @app.get("/card", dependencies=[admitted], response_class=PlainTextResponse)
    async def card() -> str:
        """The bundle's card, as Markdown."""
        return station.bundle.card

    @app.post(
        "/score",
        dependencies=[admitted],
        responses=_FAILURES,
        openapi_extra={"requestBody": _BODY},
    )
    async def score(
        request: Request,
        response: Response,
        part_id: Annotated[str | None, Query(alias="id", description="The part's serial number")] = None,
        feature: Annotated[str | None, Query(description="The feature shown, if the bundle must be told")] = None,
        template: Annotated[str | None, Query(description="The part's template, if the bundle must be told")] = None,
        box: Annotated[str | None, Query(description="The region to judge: left,top,right,bottom from 0 to 1")] = None,
        variant: Annotated[str | None, Query(description="The product. Else the server's, or it is recognised")] = None,
    ) -> Answer:
        """Judges the image file that is the body, or is in its form. A frame that fails the frame check gets 200."""
        query = {"id": part_id, "feature": feature, "template": template, "box": box, "variant": variant}
        query.update(request.query_params)  # with any that are unknown
        upload = Upload()
        try:
            with reporting_refusals():
                check_room()
                upload = await uploads.receive(request)
                answer, status = await in_turn(judge.answer, judge.part_of(upload, query))
        except Refusal as refusal:
            part = refused_part(upload, query)
            if part:
                await in_turn(judge.record_refusal, part, refusal.cause)
            raise
        response.status_code = status
        return answer

    return app
