"""Reads the bodies of requests: an image file as it is, or in a form. Slow clients keep no others out."""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from oodbench.data.images.formats import begins_like_an_image
from oodbench.protocol import archives_and_videos

UPLOAD_SECONDS = 30
_MOST_FIELDS = 50  # of a form
_HOW_TO_SEND = (
    "The body must be one image file, as with `curl --data-binary @part.png`, or a form that has one with a file name, "
    "as with `curl -F image=@part.png`: no JSON, path or address."
)


class Refusal(HTTPException):
    """A request is wrong in itself, so sending it again would not help. Only its sender is given the advice."""

    def __init__(self, status: int, cause: str, advice: str = "") -> None:
        super().__init__(status, f"{cause} {advice}".rstrip())
        self.cause = cause


@dataclass(frozen=True)
class Upload:
    """What a client has sent as an image file."""

    content: bytes = b""
    name: str = ""  # as a form gives it
    fields: dict[str, str] = field(default_factory=dict)  # the form's others


@dataclass(eq=False)
class _Transfer:
    """A body that is on its way."""

    timeout: asyncio.Timeout
    received: bytearray = field(default_factory=bytearray)
    last_heard: float = field(default_factory=time.monotonic)


class Uploads:
    """Receives any number of bodies at once, within a limit on the memory that they take together.

    At that limit, the transfer that has been silent for longest is ended.
    """

    def __init__(self, most_bytes_each: int, most_bytes: int) -> None:
        self._most_bytes_each = most_bytes_each
        self._most_bytes = most_bytes
        self._transfers: set[_Transfer] = set()

    async def receive(self, request: Request) -> Upload:
        """Returns the request's file, or raises an `HTTPException` that says why it cannot be read."""
        self._check_size(int(request.headers.get("content-length", 0)))
        body = await self._read_body(request)
        is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
        return await _parse_form(request, body) if is_form else Upload(body)

    async def _read_body(self, request: Request) -> bytes:
        transfer = _Transfer(asyncio.timeout(UPLOAD_SECONDS))
        try:
            async with transfer.timeout:
                self._transfers.add(transfer)
                async for chunk in request.stream():
                    transfer.received += chunk
                    transfer.last_heard = time.monotonic()
                    self._check_size(len(transfer.received))
                    self._make_room()
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The body stalled, or did not arrive within {UPLOAD_SECONDS} s.") from error
        finally:
            self._transfers.discard(transfer)
        return bytes(transfer.received)

    def _make_room(self) -> None:
        while sum(len(transfer.received) for transfer in self._transfers) > self._most_bytes:
            quietest = min(self._transfers, key=lambda transfer: transfer.last_heard)
            self._transfers.remove(quietest)
            if not quietest.timeout.expired():
                quietest.timeout.reschedule(0)

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes_each:
            raise Refusal(413, f"The image is above the limit of {self._most_bytes_each:,} bytes.", "See --max-mb.")


async def _parse_form(request: Request, body: bytes) -> Upload:
    async def whole_body() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, whole_body(), max_files=1, max_fields=_MOST_FIELDS)
    parser.spool_max_size = len(body)  # it is in memory already, and the disk may be full
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Refusal(415, f"The form cannot be read ({error}).", _HOW_TO_SEND) from error
    try:
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        for _, value in form.multi_items():
            if isinstance(value, UploadFile):
                return Upload(await value.read(), value.filename or "", fields)
    finally:
        await form.close()
    return Upload(fields=fields)


def check_is_image(content: bytes) -> None:
    """Only the formats that oodbench lists reach Pillow: its other readers are not offered to the network."""
    other_kind = archives_and_videos.of_bytes(content[: archives_and_videos.HEAD])
    if other_kind:
        raise Refusal(415, "What was sent is no image file.", f"It is {other_kind}.")
    if not begins_like_an_image(content):
        raise Refusal(415, "What was sent is no image file." if content else "No image was sent.", _HOW_TO_SEND)
