"""`oodbench serve`: verdicts over HTTP. This module needs the extra `serve`."""

import asyncio
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from oodbench.line.judging.bundle import Bundle
from oodbench.line.station.answers import Answer, Health
from oodbench.line.station.listening import Settings, is_loopback
from oodbench.line.station.log import VerdictLog
from oodbench.line.station.request_judge import RequestJudge
from oodbench.line.station.uploads import UPLOAD_SECONDS, Uploads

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
    422: {"description": "The image is damaged, or a parameter is wrong"},
    503: {"description": "Too many requests are waiting; try again"},
    507: {"description": "The verdict could not be put on record, as on a full disk; try again"},
}
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def run(app: FastAPI, listener: socket.socket) -> None:
    """Answers requests until the process is interrupted."""
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def make_app(bundle: Bundle, settings: Settings, log: VerdictLog) -> FastAPI:
    """Returns the server's routes. The docstring of each is its description in openapi.json."""
    bundle.decoder.require_images("serve")
    scoring_thread = ThreadPoolExecutor(1)  # images are decoded in turn, so memory does not grow with the clients
    uploads = Uploads(settings.max_bytes, settings.queue * settings.max_bytes)
    judge = RequestJudge(bundle, log)
    waiting = 0

    # FastAPI's own pages would make the browser run scripts from the internet.
    app = FastAPI(
        title="oodbench", version=version("oodbench"), summary="Verdicts on images", docs_url=None, redoc_url=None
    )

    async def admitted(request: Request, credentials: Credentials) -> None:
        _check_access(request, credentials, settings.token)

    def check_room() -> None:
        if waiting >= settings.queue:
            raise HTTPException(503, f"{waiting} requests are waiting. Try again.", {"Retry-After": "1"})

    @app.get("/docs", response_class=HTMLResponse, include_in_schema=False)
    async def docs() -> str:
        from oodbench.line.station.api_page import api_page  # it loads the reports' writers, which scoring does without

        return api_page(app.openapi())

    @app.get("/health")
    @app.head("/health", include_in_schema=False)
    async def health() -> Health:
        """Answers also while the queue is full, and needs no token."""
        warning = judge.log_fault.message or bundle.warning
        return Health(status="ok", detector=bundle.record.name, waiting=waiting, warning=warning, model=bundle.model)

    @app.get("/card", dependencies=[Depends(admitted)], response_class=PlainTextResponse)
    async def card() -> str:
        """The bundle's card, as Markdown."""
        return bundle.card

    @app.post("/score", dependencies=[Depends(admitted)], responses=_FAILURES, openapi_extra={"requestBody": _BODY})
    async def score(
        request: Request,
        response: Response,
        part_id: Annotated[str | None, Query(alias="id", description="The part's serial number")] = None,
        feature: Annotated[str | None, Query(description="The feature shown, if the bundle must be told")] = None,
        template: Annotated[str | None, Query(description="The part's template, if the bundle must be told")] = None,
        box: Annotated[str | None, Query(description="The region to judge: left,top,right,bottom from 0 to 1")] = None,
    ) -> Answer:
        """Judges the image file that is the body, or is in its form. A frame that fails the frame check gets 200."""
        nonlocal waiting
        check_room()
        upload = await uploads.receive(request)
        part = judge.part_of(upload, {"id": part_id, "feature": feature, "template": template, "box": box})
        check_room()
        waiting += 1
        try:
            answer, status = await asyncio.wrap_future(scoring_thread.submit(judge.answer, part))
        finally:
            waiting -= 1
        response.status_code = status
        return answer

    return app


def _check_access(request: Request, credentials: HTTPAuthorizationCredentials | None, token: str | None) -> None:
    if not token:
        # A web page can make a browser on this machine send requests, but only under the page's own name.
        if not is_loopback(request.url.hostname or ""):
            raise HTTPException(403, "Without a token, the server answers only to a loopback address or localhost.")
        # Or it posts a form to a loopback address. The browser then says which site sent it.
        origin = request.headers.get("origin")
        if origin and origin.partition("://")[2] != request.url.netloc:
            raise HTTPException(403, "Without a token, the server answers no other site's pages.")
    elif not credentials or not secrets.compare_digest(credentials.credentials.encode(), token.encode()):
        raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
