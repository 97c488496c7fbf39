"""Names the files that are given in place of images or a table: archives and videos."""

import re
from pathlib import Path

from oodbench.errors import InputError

HEAD = 512  # bytes at a file's start that tell its kind

_ARCHIVE = "a {} archive. Unpack it first"
_VIDEO = "a video. Save its frames as images first"
_SIGNATURES = {
    rb"PK(\x03\x04|\x05\x06)": _ARCHIVE.format("zip"),
    rb"7z\xbc\xaf\x27\x1c": _ARCHIVE.format("7z"),
    rb"Rar!\x1a\x07": _ARCHIVE.format("RAR"),
    rb".{257}ustar[ \0]": _ARCHIVE.format("tar"),
    rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd": _ARCHIVE.format("compressed"),
    rb"RIFF.{4}AVI |\x1a\x45\xdf\xa3|FLV\x01|\x30\x26\xb2\x75|\0\0\x01[\xb3\xba]|\0\0\0\x01[\x09\x40\x67]": _VIDEO,
    rb"\0.{3}(ftyp(?!hei[cx]|mif1|avif|crx )|moov|mdat|wide)": _VIDEO,  # MP4 and QuickTime; those four are pictures
    rb"\x47\x40.{186}\x47.{187}\x47": _VIDEO,  # an MPEG transport stream
}


def of_bytes(head: bytes) -> str:
    """Returns what a file that starts so is, and what to do with it; or nothing if it is no archive or video."""
    return next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), "")


def of_file(path: Path) -> str:
    """Returns the same for a file. Workbooks and NumPy's files are zip archives only inside."""
    if path.suffix.lower() in (".xlsx", ".xlsm", ".ods", ".docx", ".npz", ".ood") or not path.is_file():
        return ""
    with path.open("rb") as file:
        return of_bytes(file.read(HEAD))


def refuse(path: Path) -> None:
    """Raises an `InputError` if the file is an archive or a video."""
    kind = of_file(path)
    if kind:
        raise InputError(f"{path} is {kind}.")
