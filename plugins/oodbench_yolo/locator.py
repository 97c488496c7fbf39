"""The locator. ultralytics patches torch and Pillow and goes online by default, so it runs in a process of its own."""

import functools
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

import oodbench
from oodbench_yolo import worker

if not find_spec("ultralytics"):
    raise oodbench.InputError("it needs the extra 'yolo', which is under the AGPL: pip install \".[yolo]\"")

_OFFLINE = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false", "ULTRALYTICS_SAFE_LOAD": "1"}


@dataclass
class Yolo(oodbench.Locator):
    """YOLOv8, trained from scratch, loaded from `weights`, or fine-tuned from them."""

    scale: Literal["n", "s", "m", "l", "x"] = "n"
    size: int = 640  # of the longer side
    epochs: int = 100
    patience: int = 20
    batch_size: int = 16
    lr: float = 2e-3
    mosaic: float = 1.0  # share of the training images that are made of four
    flip: bool = False  # mirroring can turn one feature into another
    weights: Path | None = None  # an ultralytics checkpoint whose classes are named as the table's features
    finetune: bool = False  # train on from `weights`, whatever its classes
    url: str | None = None  # where to get `weights` if the file is missing

    citation = "Jocher et al., Ultralytics YOLOv8, 2023"

    def __post_init__(self) -> None:
        self.require_positive("size", "epochs", "patience", "batch_size", "lr")
        if self.size % 32:
            raise ValueError(f"size must be a multiple of 32, not {self.size}")
        if self.weights and self.weights.suffix != ".pt":
            raise ValueError(f"weights must be an ultralytics .pt file, not {self.weights.name}")
        if self.url and not self.weights:
            raise ValueError("url needs weights")

    def fetch(self, get: Callable[[Path, str], Path]) -> None:
        if self.weights and self.url:
            self.weights = get(self.weights, self.url)
            self.url = None

    def trains(self) -> bool:
        return self.finetune or not self.weights

    def fit(self, data: oodbench.LocatorData, folder: Path) -> None:
        with _ultralytics() as (process, scratch):
            weights = (self.weights or Path()).resolve()
            if self.trains():
                self._write_scenes(data.train, scratch, "train")
                self._write_scenes(data.holdout or data.train, scratch, "val")
                names = [f"class{index}" for index in range(len(data.features))]
                (scratch / "data.yaml").write_text(
                    json.dumps({"path": str(scratch), "train": "images/train", "val": "images/val", "names": names})
                )
                start = str(weights) if self.weights else f"yolov8{self.scale}.yaml"
                job = process.submit(worker.train, start, scratch, self._settings(data))
                shown = 0
                while wait([job], timeout=1).not_done:
                    log = scratch / "run" / "results.csv"
                    percent = 100 * len(log.read_bytes().splitlines()[1:]) // self.epochs if log.exists() else 0
                    data.advance(percent - shown)
                    shown = percent
                weights = job.result()
            process.submit(worker.convert, weights, None if self.trains() else list(data.features), folder).result()

    @contextmanager
    def open(self, folder: Path, device: str) -> Iterator[Callable[[Image.Image], np.ndarray]]:
        with _ultralytics() as (process, _):
            detect = functools.partial(worker.detect, folder.resolve(), device)
            yield lambda image: process.submit(detect, np.asarray(self._scaled(image))).result()

    def _scaled(self, image: Image.Image) -> Image.Image:
        width, height = (max(1, round(side * self.size / max(image.size))) for side in image.size)
        return image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR)

    def _write_scenes(self, scenes: Sequence[oodbench.Scene], scratch: Path, split: str) -> None:
        for kind in ("images", "labels"):
            (scratch / kind / split).mkdir(parents=True)
        for number, scene in enumerate(scenes):
            self._scaled(scene.open()).save(scratch / "images" / split / f"{number}.png", compress_level=1)
            low = scene.boxes[:, 1:3]
            high = scene.boxes[:, 3:5]
            lines = np.column_stack([scene.boxes[:, 0], (low + high) / 2, high - low])
            np.savetxt(scratch / "labels" / split / f"{number}.txt", lines, "%g")

    def _settings(self, data: oodbench.LocatorData) -> dict[str, object]:
        return {
            "imgsz": self.size,
            "epochs": self.epochs,
            "patience": self.patience,
            "batch": self.batch_size,
            "nbs": self.batch_size,  # a step after every batch, which small sets need
            "optimizer": "AdamW",
            "lr0": self.lr,
            "warmup_bias_lr": 0.0,
            "mosaic": self.mosaic,
            "fliplr": 0.5 * self.flip,
            "scale": 0.2,
            "seed": data.seed,
            "device": data.device,
            "pretrained": bool(self.weights),
        }


@contextmanager
def _ultralytics() -> Iterator[tuple[Executor, Path]]:
    """Yields a process with private settings, and a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = Path(scratch, "Ultralytics")
        settings.mkdir()
        for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # or they would be downloaded; nothing is drawn with them
            (settings / font).touch()
        with oodbench.subprocess({**_OFFLINE, "YOLO_CONFIG_DIR": scratch}) as process:
            process.submit(worker.start).result()
            yield process, Path(scratch)
