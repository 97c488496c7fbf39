"""Writes annotated images in each format, and reads them back as `init` does."""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from oodbench.draft.labelled_data import read_labelled_data
from oodbench.draft.options import LabelOptions

WIDTH = 40
HEIGHT = 20
BOX = np.zeros((HEIGHT, WIDTH), bool)  # the defect that each format marks by default
BOX[4:10, 8:20] = True
YOLO_BOX = "0 0.35 0.35 0.3 0.3\n"


def photo(*names, size=(WIDTH, HEIGHT), **options):
    for name in names:
        file = Path("set", name)
        file.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 255, size[::-1], dtype=np.uint8)
        Image.fromarray(pixels).save(file, **options)


def text(name, content, encoding="utf-8"):
    file = Path("set", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content, encoding)


def shape(label="scratch", shape_type="rectangle", points=((20, 10), (8, 4)), **more):
    return {"label": label, "shape_type": shape_type, "points": points, **more}


def labelme(name, *shapes, encoding="utf-8", **more):
    content = {"shapes": shapes, "imagePath": f"{Path(name).stem}.png", "imageWidth": WIDTH, "imageHeight": HEIGHT}
    text(name, json.dumps(content | more, ensure_ascii=False), encoding)


def coco(name, entries):
    """`entries` has each image's annotations, by its file name."""
    images = []
    annotations = []
    for number, (file, own) in enumerate(entries.items()):
        images.append({"id": number, "file_name": file, "width": WIDTH, "height": HEIGHT})
        annotations += [{"image_id": number, "category_id": 7, **entry} for entry in own]
    categories = [{"id": 0, "name": "all-my-objects"}, {"id": 7, "name": "Scratch"}]
    text(name, json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def voc(name, outline="<bndbox><xmin>9</xmin><ymin>5</ymin><xmax>20.0</xmax><ymax>10</ymax></bndbox>", before=""):
    marked = f"<object><name>scratch</name>{outline}</object>" if outline else ""
    text(name, f"{before}<annotation><size><width>0</width><height>0</height></size>{marked}</annotation>")


def read(path="set", **options):
    return read_labelled_data(Path(path), LabelOptions(**options))[0]


def verdicts(labels):
    return {name: "bad" if is_bad else "good" for name, is_bad in zip(labels.ids, labels.is_bad, strict=True)}


def mask_of(name, **options):
    labels = read(**options)
    return labels.mask(list(labels.ids).index(name))
