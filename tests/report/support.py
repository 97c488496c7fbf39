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


def on_models(store, models):
    """Makes a made-up run's rows, which are named like `knn[backbone=a]`, those of sweeps over these classifiers."""
    record = store.read_record()
    for row in record.rows:
        row.entry, _, model = row.name.removesuffix("]").partition("[backbone=")
        if model:
            row.swept, row.backbones = {"backbone": model}, [model]
    about = {"accuracy": 0.9, "classes": 10, "train_seconds": None, "notes": []}
    store.write_record(record.to_dict() | {"backbones": [{"name": name, "key": name, **about} for name in models]})
    return store
