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
from starlette.requests import ClientDisconnect

from oodbench import progress
from oodbench.data.images.formats import begins_like_an_image
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.decoding import indices_of, is_valid_box
from oodbench.line.judging.inputs import Part
from oodbench.line.station.answers import Answer, Health, answer_of
from oodbench.line.station.listening import Settings, is_loopback
from oodbench.protocol import archives_and_videos

UPLOAD_SECONDS = 30
_BODY = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_FAILURES: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong"},
    408: {"description": f"The body took over {UPLOAD_SECONDS} s to arrive"},
    413: {"description": "The body is too large"},
    415: {"description": "The body is not an image file"},
    422: {"description": "The image is damaged, or a parameter is wrong"},
    503: {"description": "Too many requests are waiting; try again"},
}
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def run(app: FastAPI, listener: socket.socket) -> None:
    """Answers requests until the process is interrupted."""
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def make_app(bundle: Bundle, settings: Settings) -> FastAPI:
    """Returns the server's routes. The docstring of each is its description in openapi.json."""
    bundle.decoder.require_images("serve")
    scoring_thread = ThreadPoolExecutor(1)  # images are decoded in turn, so memory does not grow with the clients
    waiting = 0

    # FastAPI's own pages would make the browser run scripts from the internet.
    app = FastAPI(
        title="oodbench", version=version("oodbench"), summary="Verdicts on images", docs_url=None, redoc_url=None
    )

    async def admitted(request: Request, credentials: Credentials) -> None:
        _check_access(request, credentials, settings.token)

    @app.get("/docs", response_class=HTMLResponse, include_in_schema=False)
    async def docs() -> str:
        from oodbench.line.station.api_page import api_page  # it loads the reports' writers, which scoring does without

        return api_page(app.openapi())

    @app.get("/health")
    async def health() -> Health:
        """Answers also while the queue is full, and needs no token."""
        return Health(status="ok", detector=bundle.record.name, waiting=waiting, warning=bundle.warning)

    @app.get("/card", dependencies=[Depends(admitted)], response_class=PlainTextResponse)
    async def card() -> str:
        """The bundle's card, as Markdown."""
        return bundle.card

    @app.post("/score", dependencies=[Depends(admitted)], responses=_FAILURES, openapi_extra={"requestBody": _BODY})
    async def score(
        request: Request,
        response: Response,
        feature: Annotated[str | None, Query(description="The feature shown, if the bundle must be told")] = None,
        template: Annotated[str | None, Query(description="The part's template, if the bundle must be told")] = None,
        box: Annotated[str | None, Query(description="The region to judge: left,top,right,bottom from 0 to 1")] = None,
    ) -> Answer:
        """Judges the image file that is the request's body. A frame that fails the frame check has status 200."""
        nonlocal waiting
        _check_size(int(request.headers.get("content-length", 0)), settings.max_bytes)
        if waiting >= settings.queue:
            raise HTTPException(503, f"{waiting} requests are waiting. Try again.", {"Retry-After": "1"})
        waiting += 1
        try:
            body = await _read_body(request, settings.max_bytes)
            _check_is_image(body)
            part = Part(body, feature, template, _parse_box(box), name="the request")
            _check_parameters(bundle, part)
            answer, status = await asyncio.wrap_future(scoring_thread.submit(_judge, bundle, part))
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
    elif not credentials or not secrets.compare_digest(credentials.credentials.encode(), token.encode()):
        raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise HTTPException(413, f"The body is above the limit of {max_bytes:,} bytes; see --max-mb.")


async def _read_body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body), max_bytes)
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, f"The body did not arrive within {UPLOAD_SECONDS} s.") from error
    return bytes(body)


def _check_is_image(body: bytes) -> None:
    """Only the formats that oodbench lists reach Pillow: its other readers are not offered to the network."""
    other_kind = archives_and_videos.of_bytes(body[: archives_and_videos.HEAD])
    if other_kind:
        raise HTTPException(415, f"The body is {other_kind}.")
    if not begins_like_an_image(body):
        raise HTTPException(
            415,
            "The body must be the bytes of one image file, as with `curl --data-binary @part.png`: "
            "no form, JSON, path or address.",
        )


def _parse_box(box: str | None) -> list[float] | None:
    if not box:
        return None
    try:
        return [float(corner) for corner in box.split(",")]
    except ValueError as error:
        raise HTTPException(422, "box is four numbers with commas between them.") from error


def _check_parameters(bundle: Bundle, part: Part) -> None:
    missing = bundle.decoder.missing_in(part)
    if missing:
        raise HTTPException(422, f"This bundle must be told these, as query parameters: {', '.join(missing)}.")
    problem = bundle.decoder.problem
    takes = {"feature": problem.features, "template": problem.templates, "box": problem.boxed}
    for key, is_taken in takes.items():
        if getattr(part, key) is not None and not is_taken:
            raise HTTPException(422, f"This bundle takes no {key}.")


def _judge(bundle: Bundle, part: Part) -> tuple[Answer, int]:
    """Returns the answer and its status."""
    with progress.shown():
        verdicts = list(bundle.stream([part]))
    answer = answer_of(verdicts, has_locator=bundle.decoder.locator is not None)
    is_unscored = answer.score is None and not answer.features
    status = 422 if is_unscored and _is_unusable(bundle, part) else 200
    return answer, status


def _is_unusable(bundle: Bundle, part: Part) -> bool:
    """Whether the request itself is why there is no score, unlike a sound image in which a locator finds nothing."""
    try:
        bundle.open(part.image)
        indices_of(part, bundle.decoder.problem, bundle.decoder.rules)
    except Exception:
        return True
    return part.box is not None and not is_valid_box(part.box)
