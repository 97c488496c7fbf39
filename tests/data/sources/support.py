"""Small pictures, files that hold them, and a way to load any source."""

import gzip
import io
import struct

import numpy as np
from PIL import Image

from oodbench.data import decoding
from oodbench.protocol.schema import Input, Source
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import sources_of
from tests.conftest import stripes

PICTURES = stripes(12, [0, 1, 2], 0)


def fetch(tmp_path, spec=None, offline=True, **keys):
    source = Source(**keys)
    records = sources_of(Registry(), tmp_path / "data", offline).download(source)
    return decoding.load(records, source, spec or Input(size=8, channels=1), 0)


def write_idx(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for stem in ("train", "t10k"):
        for kind, array in (("images-idx3", PICTURES["images"]), ("labels-idx1", PICTURES["labels"].astype(np.uint8))):
            header = struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape)
            (folder / f"{stem}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()
