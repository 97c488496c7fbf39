"""Decodes plain WebP files directly. Pillow takes each for an animation, which is up to three times slower."""

import numpy as np

HEADER_BYTES = 30
_SIDE = 2**14 - 1  # the bits of a header's width or height
_LOSSLESS_ALPHA = 1 << 28


def plain_size(header: bytes) -> tuple[int, int] | None:
    """Returns the width and height if the file is one WebP picture, without transparency or an EXIF tag."""
    if len(header) < HEADER_BYTES or not header.startswith(b"RIFF"):
        return None
    if header[8:16] == b"WEBPVP8 ":
        return int.from_bytes(header[26:28], "little") & _SIDE, int.from_bytes(header[28:30], "little") & _SIDE
    bits = int.from_bytes(header[21:25], "little")
    if header[8:16] == b"WEBPVP8L" and not bits & _LOSSLESS_ALPHA:
        return (bits & _SIDE) + 1, (bits >> 14 & _SIDE) + 1
    return None


def decode(content: bytes) -> np.ndarray:
    """Returns the H×W×3 pixels of a file that has a `plain_size`."""
    from imagecodecs import WebpError, webp_decode

    try:
        return webp_decode(content)
    except WebpError as error:
        raise ValueError("it is damaged, or not an image") from error
