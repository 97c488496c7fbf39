"""The image formats that oodbench reads: how their files are named, and how they begin."""

from typing import NamedTuple


class ImageFormat(NamedTuple):
    """The suffixes of a format's files, and the bytes that such a file may begin with."""

    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]


JPEG = ImageFormat((".jpg", ".jpeg", ".jfif", ".jpe"), (b"\xff\xd8",))
TIFF = ImageFormat((".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))
FORMATS = (
    JPEG,
    TIFF,
    ImageFormat((".bmp",), (b"BM",)),
    ImageFormat((".gif",), (b"GIF8",)),
    ImageFormat((".pgm",), (b"P2", b"P5")),
    ImageFormat((".png",), (b"\x89PNG",)),
    ImageFormat((".ppm",), (b"P3", b"P6")),
    ImageFormat((".webp",), (b"RIFF",)),
)
IMAGE_SUFFIXES = tuple(sorted(suffix for known in FORMATS for suffix in known.suffixes))


def begins_like_an_image(content: bytes) -> bool:
    """Returns whether a file with this content begins as one of the formats does."""
    return any(content.startswith(known.signatures) for known in FORMATS)
