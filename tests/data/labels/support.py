"""Writes folders of images in several layouts, and reads their labels back."""

from pathlib import Path

import numpy as np
from PIL import Image

from oodbench.data.labels.rows import find_labels
from oodbench.protocol.loading import load
from tests.conftest import prepared


def write(files):
    """Each pattern is written for n from 0 to 3, as a photograph, a mask or a blank mask."""
    random = np.random.default_rng(0)
    for pattern, role in files.items():
        for number in range(4):
            pixels = random.integers(1, 255, (24, 24), dtype=np.uint8)
            if role in ("mask", "blank"):
                pixels[:] = 0
                pixels[4:9, 4:9] = 255 * (role == "mask")
            (file := Path("set", pattern.format(n=number))).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(file)


SETS = {
    "MVTec AD": {
        "train/good/{n}.png": "good",
        "train/good/monday/{n}.png": "good",
        "test/OK/{n}.png": "good",
        "test/dent/{n}.png": "bad",
        "test/unsorted/{n}.png": "unlabelled",
        "test/{n}.png": "unlabelled",
        "ground_truth/dent/{n}_mask.png": "mask",
    },
    "MVTec LOCO": {
        **{f"box/{side}/good/{{n}}.png": "good" for side in ("train", "validation", "test")},
        "box/test/logical_anomalies/{n}.png": "bad",
        "box/ground_truth/logical_anomalies/{n}/000.png": "mask",
        "box/ground_truth/logical_anomalies/{n}/001.png": "mask",
    },
    "MVTec AD 2": {
        **{f"{side}/good/{{n}}_regular.png": "good" for side in ("train", "validation", "test_public")},
        "test_public/bad/{n}_regular.png": "bad",
        "test_public/ground_truth/bad/{n}_regular_mask.png": "mask",
        "test_private/{n}_regular.png": "unlabelled",
        "test_private_mixed/{n}_mixed.png": "unlabelled",
    },
    "MVTec 3D-AD": {
        "train/good/rgb/{n}.png": "good",
        "train/good/xyz/{n}.tiff": "skipped",
        "test/good/rgb/{n}.png": "good",
        "test/good/gt/{n}.png": "blank",
        "test/hole/rgb/{n}.png": "bad",
        "test/hole/gt/{n}.png": "mask",
    },
    "BTAD": {
        "01/train/ok/{n}.bmp": "good",
        "01/test/ok/{n}.bmp": "good",
        "01/test/ko/{n}.bmp": "bad",
        "01/ground_truth/ko/{n}.png": "mask",
    },
    "VisA": {
        "candle/Data/Images/Normal/{n}.JPG": "good",
        "candle/Data/Images/Normal/1{n}.JPG": "good",
        "candle/Data/Images/Anomaly/{n}.JPG": "bad",
        "candle/Data/Masks/Anomaly/{n}.png": "mask",
    },
    "AITEX": {
        "NODefect_images/fabric/{n}_000.png": "good",
        "Defect_images/{n}_002.png": "bad",
        "Mask_images/{n}_002_mask1.png": "mask",
        "Mask_images/{n}_002_mask2.png": "mask",
    },
    "magnetic tiles": {
        "MT_Free/Imgs/exp{n}.jpg": "good",
        "MT_Free/Imgs/exp{n}.png": "blank",
        "MT_Crack/Imgs/exp{n}.jpg": "bad",
        "MT_Crack/Imgs/exp{n}.png": "mask",
    },
    "DAGM": {
        "Class1/Train/{n}.PNG": "good",
        "Class1/Train/1{n}.PNG": "bad",
        "Class1/Train/Label/1{n}_label.PNG": "mask",
        "Class1/Test/1{n}.PNG": "good",
        "Class1/Test/{n}.PNG": "bad",
        "Class1/Test/Label/{n}_label.PNG": "mask",
    },
    "KolektorSDD": {
        "kos0{n}/Part0.jpg": "good",
        "kos0{n}/Part0_label.bmp": "blank",
        "kos0{n}/Part1.jpg": "bad",
        "kos0{n}/Part1_label.bmp": "mask",
    },
    "KolektorSDD2": {
        "train/1{n}.png": "good",
        "train/1{n}_GT.png": "blank",
        "test/2{n}.png": "good",
        "test/2{n}_GT.png": "blank",
        "test/3{n}.png": "bad",
        "test/3{n}_GT.png": "mask",
    },
    "masks beside": {"good/{n}.jpg": "good", "good/{n}.png": "good", "crack/{n}.jpg": "bad", "crack/{n}.png": "mask"},
    "a folder of masks": {"good/day/{n}.png": "good", "crack/{n}.png": "bad", "masks/{n}.png": "mask"},
}


def fill(*subfolders):
    """Writes six images, each unlike all others, into each of these subfolders of `parts`."""
    random = np.random.default_rng(len(list(Path("parts").rglob("*"))))
    for name in subfolders:
        Path("parts", name).mkdir(parents=True, exist_ok=True)
        for number in range(6):
            pixels = random.integers(60, 160, (32, 32), dtype=np.uint8)
            Image.fromarray(pixels).save(f"parts/{name}/{number}.png")


def written(**table):
    """Returns a protocol for `parts`, as a user would write it."""
    return {"version": 1, "data": {"table": {"path": "parts", "good": "good", **table}, "folds": 2}}


def labels_of(protocol):
    return find_labels(load(protocol, {}).protocol.data.table, Path())


def counts():
    """Returns the good and the bad images of the protocol that init wrote."""
    return np.bincount(prepared("parts.yaml").parts.labels.is_bad).tolist()
