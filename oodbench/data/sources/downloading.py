"""Downloads a file so that it appears whole or not at all."""

import hashlib
import http.client
import math
import os
import re
import shutil
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from time import sleep
from typing import Any

import certifi

from oodbench import progress
from oodbench.cache.digests import digest
from oodbench.errors import InputError, describe, is_full_disk
from oodbench.files.atomic import PARTIAL, atomic, cache_dir, locked

TIMEOUT_SECONDS = 20  # of silence; OODBENCH_TIMEOUT replaces it
PAUSES = (1, 3, 9)  # seconds before each further try. They start over when a try gets further than all before it.
LONGEST_PAUSE = 60  # that a server may ask for
_TEMPORARY_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_HUB_FILE = re.compile(r"hf://((?:datasets/)?[^/]+/[^/]+)/(.+)")


class DownloadFailed(InputError):
    """The message names each address that was tried, with its fault."""


class WrongChecksum(DownloadFailed):
    """A file arrived whole and is not the expected one. That needs a person's attention, so no other host is tried."""


class _Interrupted(Exception):
    """A fault that another try may get past."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


def download(
    url: str | Sequence[str],
    target: Path,
    *,
    sha256: str | None = None,
    md5: str | None = None,
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Save `url`, or the first of several mirrors that works, as `target`, unless that exists.

    `hf://[datasets/]OWNER/REPO/FILE` is a file on the Hugging Face hub. `check` raises if the content is unusable.
    A checksum may be given by its first digits. What an interrupted download has received stays in the cache, and the
    next call goes on from there.
    """
    checksums = {name: value.lower() for name, value in (("sha256", sha256), ("md5", md5)) if value}
    faults: list[str] = []
    for mirror in [url] if isinstance(url, str) else url:
        transfer = _Transfer(address(mirror), checksums, check)
        try:
            with locked(transfer.folder):
                if not target.exists():
                    if mirror.startswith("hf://") and _hub_is_off():
                        raise DownloadFailed("HF_HUB_OFFLINE is set")
                    transfer.save_as(target)
            return target
        except WrongChecksum as error:
            raise WrongChecksum("; ".join([*faults, f"{transfer.url}: {error}"])) from error
        except DownloadFailed as error:
            faults.append(f"{transfer.url}: {error}")
    raise DownloadFailed("; ".join(faults))


def address(url: str) -> str:
    """Returns the address that `url` stands for. HF_ENDPOINT may name a mirror of the hub."""
    if match := _HUB_FILE.fullmatch(url):
        hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        return f"{hub.rstrip('/')}/{match[1]}/resolve/main/{match[2]}"
    return url


class _Transfer:
    """One file from one address."""

    def __init__(self, url: str, checksums: dict[str, str], check: Callable[[Path], object] | None) -> None:
        self.url, self.checksums, self.check = url, checksums, check
        self.folder = cache_dir() / "downloads" / f"{PARTIAL}{digest(url, checksums)[:32]}"
        self.file = self.folder / "content"
        self.version_file = self.folder / "version"  # tells whether the server still has the file that was begun

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def save_as(self, target: Path) -> None:
        self.folder.mkdir(exist_ok=True)
        try:
            self._retry()
            with atomic(target) as partial:
                shutil.move(self.file, partial)
        finally:
            if not self.size:
                shutil.rmtree(self.folder)

    def _retry(self) -> None:
        timeout, furthest, failures = _timeout(), self.size, 0
        while True:
            try:
                self._verify(resumed=self._request(timeout))
                return
            except _Interrupted as error:
                if self.size > furthest:
                    furthest, failures = self.size, 0
                if failures == len(PAUSES):
                    raise DownloadFailed(f"{error}, after {failures + 1} tries") from error
                pause = max(PAUSES[failures], min(error.pause, LONGEST_PAUSE))
                progress.say(f"  {self.url}: {error}. Trying again in {pause:g} s.")
                sleep(pause)
                failures += 1

    def _request(self, timeout: float) -> bool:
        """Asks for the rest of the file. Returns whether that was joined to an earlier part."""
        headers = {"User-Agent": "oodbench"}
        if self.size:
            headers["Range"] = f"bytes={self.size}-"
        certificates = ssl.create_default_context()
        certificates.load_verify_locations(certifi.where())  # python.org's build for macOS has none of its own
        try:
            request = urllib.request.Request(self.url, headers=headers)
            with urllib.request.urlopen(request, timeout=timeout, context=certificates) as response:
                return self._receive(response)
        except urllib.error.HTTPError as error:
            error.close()
            answer, pause = f"the server answered {error.code} {error.reason}", error.headers.get("Retry-After", "")
            if error.code == 416:  # the file has no such range
                self.file.unlink(missing_ok=True)
            elif error.code not in _TEMPORARY_STATUSES:
                raise DownloadFailed(answer) from error
            raise _Interrupted(answer, int(pause) if pause.isdecimal() else 0) from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            if isinstance(cause, TimeoutError):
                raise _Interrupted(f"nothing came for {timeout:g} s") from error
            if isinstance(cause, str | ValueError | http.client.InvalidURL) or is_full_disk(error):
                raise DownloadFailed(str(cause)) from error
            raise _Interrupted(describe(cause)) from error

    def _receive(self, response: Any) -> bool:
        chunk = response.read1(2**16)
        if _is_web_page(chunk, response.headers.get_content_type()) and response.status != 206:
            raise DownloadFailed("the answer is a web page and not the file; a proxy or a login may be in the way")
        start, total = _extent(response)
        version = f"{total} {response.headers.get('ETag') or response.headers.get('Last-Modified')}"
        if start and not (start == self.size and self.version_file.read_text("utf-8") == version):
            self.file.unlink(missing_ok=True)
            raise _Interrupted("the file has changed since its download began")
        if total is None and not (getattr(response, "chunked", False) or self.checksums or self.check):
            raise DownloadFailed("the server gives no length and there is no checksum, so a half file would pass")
        title = f"downloading {self.url.partition('?')[0].rpartition('/')[2]}, kB"
        with (
            self.file.open("ab" if start else "wb") as out,
            progress.task(title, (total or 0) // 1000, start // 1000) as advance,
        ):
            self.version_file.write_text(version, "utf-8")
            while chunk:
                before = out.tell()
                out.write(chunk)
                advance(out.tell() // 1000 - before // 1000)
                chunk = response.read1(2**20)
        if total is not None and self.size != total:
            raise _Interrupted(f"it broke off at {self.size:,} of {total:,} bytes")
        return start > 0

    def _verify(self, resumed: bool) -> None:
        try:
            for algorithm, expected in self.checksums.items():
                with self.file.open("rb") as file:
                    found = hashlib.file_digest(file, algorithm).hexdigest()
                if not found.startswith(expected):
                    raise WrongChecksum(f"its {algorithm} is {found}, not {expected}")
            if self.check:
                self.check(self.file)
        except Exception as error:
            self.file.unlink()
            if resumed:
                raise _Interrupted("its parts do not fit together") from error
            if isinstance(error, WrongChecksum):
                raise
            raise DownloadFailed(f"it cannot be read ({describe(error)})") from error


def _extent(response: Any) -> tuple[int, int | None]:
    """Returns where in the file the response starts, and the length of the whole file if the server gives it."""
    if response.status != 206:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    if match := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", "")):
        return int(match[1]), int(match[2])
    raise DownloadFailed("the server sent a part of the file and did not say which")


def _is_web_page(start: bytes, content_type: str) -> bool:
    """The type alone is not enough, because some servers give it to every file."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return text.startswith((b"<!doctype html", b"<html")) or (content_type == "text/html" and text.startswith(b"<"))


def _hub_is_off() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes")


def _timeout() -> float:
    text = os.environ.get("OODBENCH_TIMEOUT") or str(TIMEOUT_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"OODBENCH_TIMEOUT should be a number of seconds above 0, not '{text}'.")
    return seconds
