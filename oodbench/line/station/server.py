"""`oodbench serve`: verdicts over HTTP. This module needs the extra `serve`."""

import asyncio
import ipaddress
import math
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from oodbench import progress
from oodbench.data.labels.boxes import is_valid
from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.decoding import Verdict, indices_of, worst
from oodbench.line.judging.inputs import Part
from oodbench.line.station.api_page import api_page
from oodbench.protocol import file_kinds

UPLOAD_SECONDS = 30
# How PNG, JPEG, TIFF, BMP, GIF, WebP, PGM and PPM begin. Pillow's other readers are not offered to the network.
_SIGNATURES = (b"\x89PNG", b"\xff\xd8", b"II", b"MM", b"BM", b"GIF8", b"RIFF", b"P2", b"P3", b"P5", b"P6")
_BODY = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_FAILURES: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong"},
    408: {"description": f"The body took over {UPLOAD_SECONDS} s to arrive"},
    413: {"description": "The body is too large"},
    415: {"description": "The body is not an image file"},
    422: {"description": "The image is damaged, or a parameter is wrong"},
    503: {"description": "Too many requests are waiting; try again"},
}


@dataclass(frozen=True)
class Settings:
    token: str | None = None
    max_bytes: int = 64_000_000
    queue: int = 16  # requests that are being read, waiting or being scored


class Judgement(BaseModel):
    verdict: Literal["good", "review", "bad", "error"]
    score: float | None = Field(description="Higher is more anomalous")
    p_value: float | None = Field(description="About the share of good parts that score as high")
    error: str = Field(description="Why the verdict is `error`")
    warning: str = Field(description="Set while the latest scores are unlike those of the calibration")
    boxes: list[tuple[int, int, int, int]] = Field(description="Left, top, right and bottom, in the image's pixels")
    feature: str

    @classmethod
    def of(cls, verdict: Verdict) -> "Judgement":
        fields = {name: getattr(verdict, name) for name in cls.model_fields}
        if math.isnan(verdict.score):
            fields["score"] = fields["p_value"] = None
        return cls(**fields)


class Answer(Judgement):
    """The verdict on an image. If a locator found several features in it, that of the worst."""

    features: list[Judgement] = Field(description="The verdict on each feature, if the bundle has a locator")


class Health(BaseModel):
    status: Literal["ok"]
    detector: str
    waiting: int
    warning: str


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def make_app(bundle: Bundle, settings: Settings) -> FastAPI:
    """Images are decoded and scored by one thread, in turn, so memory does not grow with the clients."""
    if bundle.decoder.inputs.kind != "image":
        raise InputError(f"{bundle.record.name} scores sequences, and the server takes images.")
    worker, waiting = ThreadPoolExecutor(1), 0
    bearer = HTTPBearer(auto_error=False)

    async def admitted(
        request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]
    ) -> None:
        if settings.token is None:
            # A web page can make a browser on this machine send requests, but only under the page's own name.
            if not is_loopback(request.url.hostname or ""):
                raise HTTPException(403, "Without a token, the server answers only to a loopback address or localhost.")
        elif not (given and secrets.compare_digest(given.credentials.encode(), settings.token.encode())):
            raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})

    # FastAPI's own pages would make the browser run scripts from the internet.
    app = FastAPI(
        title="oodbench", version=version("oodbench"), summary="Verdicts on images", docs_url=None, redoc_url=None
    )

    @app.get("/docs", response_class=HTMLResponse, include_in_schema=False)
    async def docs() -> str:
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
        if int(request.headers.get("content-length", 0)) > settings.max_bytes:
            raise _too_large(settings)
        if waiting >= settings.queue:
            raise HTTPException(503, f"{waiting} requests are waiting. Try again.", {"Retry-After": "1"})
        waiting += 1
        try:
            part = Part(await _image_of(request, settings), feature, template, _corners(box), "the request")
            _check_parameters(bundle, part)
            loop = asyncio.get_running_loop()
            answer = await loop.run_in_executor(worker, _answer, bundle, part)
            is_unscored = answer.score is None and not answer.features
            if is_unscored and await loop.run_in_executor(worker, _is_unusable, bundle, part):
                response.status_code = 422
        finally:
            waiting -= 1
        return answer

    return app


def _too_large(settings: Settings) -> HTTPException:
    return HTTPException(413, f"The body is above the limit of {settings.max_bytes:,} bytes; see --max-mb.")


async def _image_of(request: Request, settings: Settings) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > settings.max_bytes:
                    raise _too_large(settings)
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, f"The body did not arrive within {UPLOAD_SECONDS} s.") from error
    if kind := file_kinds.of_bytes(bytes(body[: file_kinds.HEAD])):
        raise HTTPException(415, f"The body is {kind}.")
    if not body.startswith(_SIGNATURES):
        raise HTTPException(
            415,
            "The body must be the bytes of one image file, as with `curl --data-binary @part.png`: "
            "no form, JSON, path or address.",
        )
    return bytes(body)


def _corners(box: str | None) -> list[float] | None:
    try:
        return [float(corner) for corner in box.split(",")] if box else None
    except ValueError as error:
        raise HTTPException(422, "box is four numbers with commas between them.") from error


def _check_parameters(bundle: Bundle, part: Part) -> None:
    problem = bundle.decoder.problem
    takes = {"feature": problem.features, "template": problem.templates, "box": problem.boxed}
    if missing := [key for key in bundle.decoder.needed if getattr(part, key) is None]:
        raise HTTPException(422, f"This bundle must be told these, as query parameters: {', '.join(missing)}.")
    if unused := [key for key, is_taken in takes.items() if getattr(part, key) is not None and not is_taken]:
        raise HTTPException(422, f"This bundle takes no {unused[0]}.")


def _is_unusable(bundle: Bundle, part: Part) -> bool:
    """Whether the request itself is why there is no score, unlike a sound image in which a locator finds nothing."""
    try:
        bundle.open(part.image)
        indices_of(part, bundle.decoder.problem, bundle.decoder.rules)
    except Exception:
        return True
    return part.box is not None and (len(part.box) != 4 or not is_valid(np.array([part.box]))[0])


def _answer(bundle: Bundle, part: Part) -> Answer:
    with progress.shown():
        verdicts = list(bundle.stream([part]))
    located = bundle.decoder.locator is not None and any(verdict.feature for verdict in verdicts)
    features = [Judgement.of(verdict) for verdict in verdicts] if located else []
    return Answer(**Judgement.of(worst(verdicts)).model_dump(), features=features)
