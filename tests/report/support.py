"""Reads back what a report holds."""

import io
import json
import re
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
SMALL = {"test": 30, "near": 30}  # the sets of a made-up run


def pictures_in(file):
    found = re.search('id="data-pictures">(.*?)</script>', Path(file).read_text("utf-8"))
    return json.loads(found[1]) if found else {}


def decoded(content, mode="L"):
    return np.asarray(Image.open(io.BytesIO(content)).convert(mode)).astype(float)


def plain_record(store):
    return store.read_record().to_dict()


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", text.replace(",", ""))]
