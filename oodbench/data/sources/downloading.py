"""Downloads a file so that it appears whole or not at all: by `huggingface_hub` from the hub, or else by `httpx2`."""

import hashlib
import itertools
import math
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from oodbench import progress
from oodbench.cache.digests import digest
from oodbench.contract.hub import quiet_hub
from oodbench.errors import InputError, describe, is_full_disk
from oodbench.files.atomic import PARTIAL, cache_dir, locked

TIMEOUT_SECONDS = 20  # of silence; OODBENCH_TIMEOUT replaces it
_HUB_FILE = re.compile(r"hf://(?P<datasets>datasets/)?(?P<repo>[^/]+/[^/]+)/(?P<name>.+)")
_HEADERS = {"User-Agent": "oodbench", "Accept-Encoding": "identity"}


class DownloadFailed(InputError):
    """No address gave the file. The message names each that was tried, with its fault."""


class WrongChecksum(DownloadFailed):
    """A file arrived whole and is not the expected one. That needs a person's attention, so no other host is tried."""


def download(
    url: str | Sequence[str],
    target: str | Path,
    *,
    sha256: str | None = None,
    md5: str | None = None,
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Downloads a file, unless it is there already. It appears whole or not at all.

    Args:
        url: An `http://` or `https://` address, or `hf://[datasets/]OWNER/REPO/FILE` for a public file on the
            Hugging Face hub. Of a list of mirrors, the first that works is taken.
        target: Where to save the file. Missing folders are made.
        sha256: The file's SHA-256 in hexadecimal, or its first digits.
        md5: Likewise, its MD5.
        check: A function that gets the downloaded file's path, and raises if the content is unusable.

    Returns:
        The path of `target`.

    Raises:
        InputError: No address gave the file, or it has another checksum.

    Example:
        >>> oodbench.download("https://example.org/parts.zip", "parts.zip", sha256="9f86d081")  # doctest: +SKIP
        PosixPath('parts.zip')
    """
    target = Path(target)
    mirrors = [url] if isinstance(url, str) else url
    checksums = {name: value.lower() for name, value in (("sha256", sha256), ("md5", md5)) if value}
    with locked(cache_dir() / "downloads" / digest(str(target.resolve()))):
        if not target.exists():
            _save_first_that_works(mirrors, target, checksums, check)
    return target


def address(url: str) -> str:
    """Returns the web address that `url` stands for, as it may be shown: without a password or a query."""
    hub_file = _HUB_FILE.fullmatch(url)
    if hub_file:
        from huggingface_hub import constants

        repo = (hub_file["datasets"] or "") + hub_file["repo"]
        url = f"{constants.ENDPOINT}/{repo}/resolve/main/{hub_file['name']}"
    return _without_secrets(url)


def _save_first_that_works(
    mirrors: Sequence[str], target: Path, checksums: dict[str, str], check: Callable[[Path], object] | None
) -> None:
    timeout = _timeout()
    target.parent.mkdir(parents=True, exist_ok=True)
    faults = []
    for url in mirrors:
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=target.parent) as folder:
            try:
                hub_file = _HUB_FILE.fullmatch(url)
                if hub_file:
                    file = _from_hub(hub_file, Path(folder), timeout)
                else:
                    file = _from_web(url, Path(folder), timeout, is_verified=bool(checksums or check))
                _verify(file, checksums, check)
            except Exception as error:
                faults.append(f"{address(url)}: {_without_secrets(describe(error))}")
                if isinstance(error, WrongChecksum):
                    raise WrongChecksum("; ".join(faults)) from None
                if is_full_disk(error):
                    raise DownloadFailed("; ".join(faults)) from error
            else:
                file.replace(target)
                return
    raise DownloadFailed("; ".join(faults))


def _from_hub(hub_file: re.Match[str], folder: Path, timeout: float) -> Path:
    from huggingface_hub import hf_hub_download

    with quiet_hub():
        try:
            file = hf_hub_download(
                hub_file["repo"],
                hub_file["name"],
                repo_type="dataset" if hub_file["datasets"] else "model",
                local_dir=folder,
                token=False,
                etag_timeout=timeout,
                force_download=True,  # or it keeps asking a silent hub for minutes, while another host may work
            )
        except ValueError as error:  # says only that a forced download failed
            raise DownloadFailed(describe(error.__cause__ or error)) from error
    return Path(file)


def _from_web(url: str, folder: Path, timeout: float, is_verified: bool) -> Path:
    """The client raises if the body ends before its stated length, or before its last chunk."""
    import httpx2

    file = folder / "content"
    with httpx2.stream("GET", url, headers=_HEADERS, follow_redirects=True, timeout=timeout) as response:
        if response.status_code != httpx2.codes.OK:
            raise DownloadFailed(f"the server answered {response.status_code} {response.reason_phrase}")
        chunks = response.iter_raw()
        first_chunk = next(chunks, b"")
        if _is_web_page(first_chunk, response.headers.get("Content-Type", "")):
            raise DownloadFailed("the answer is a web page and not the file; a proxy or a login may be in the way")
        if not (is_verified or "Content-Length" in response.headers or "Transfer-Encoding" in response.headers):
            raise DownloadFailed("the server gives no length and there is no checksum, so a half file would pass")
        title = f"downloading {Path(httpx2.URL(url).path).name}, kB"
        kilobytes = int(response.headers.get("Content-Length", 0)) // 1000
        with file.open("wb") as out, progress.task(title, kilobytes) as advance:
            for chunk in itertools.chain([first_chunk], chunks):
                kilobytes_before = out.tell() // 1000
                out.write(chunk)
                advance(out.tell() // 1000 - kilobytes_before)
    return file


def _is_web_page(start: bytes, content_type: str) -> bool:
    """The type alone is not enough, because some servers give it to every file."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if content_type.lower().startswith("text/html"):
        return text.startswith(b"<")
    return text.startswith((b"<!doctype html", b"<html"))


def _verify(file: Path, checksums: dict[str, str], check: Callable[[Path], object] | None) -> None:
    for algorithm, expected in checksums.items():
        with file.open("rb") as content:
            found = hashlib.file_digest(content, algorithm).hexdigest()
        if not found.startswith(expected):
            raise WrongChecksum(f"its {algorithm} is {found}, not {expected}")
    if check:
        try:
            check(file)
        except Exception as error:
            raise DownloadFailed(f"it cannot be read ({describe(error)})") from error


def _without_secrets(text: str) -> str:
    """Takes the user, the password and the query, which may hold a token, out of each address in the text."""
    text = re.sub(r"://[^/\s]*@", "://", text)
    return re.sub(r"(://[^\s?]*)\?\S+", r"\1?...", text)


def _timeout() -> float:
    text = os.environ.get("OODBENCH_TIMEOUT") or str(TIMEOUT_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"OODBENCH_TIMEOUT should be a number of seconds above 0, not '{text}'.")
    return seconds
