"""Gives each row the box that a locator finds. The locator learns from the fold's own training side."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import progress
from oodbench.cache import entries, keys
from oodbench.contract.locator import Locator, LocatorData, Scene
from oodbench.data.folds.crossvalidation import FoldIndices, make_fold
from oodbench.data.folds.splits import Fold, is_held_out
from oodbench.data.images import preprocess
from oodbench.data.labels.boxes import WHOLE
from oodbench.data.parts.samples import Parts
from oodbench.errors import InputError, describe
from oodbench.files.atomic import read_arrays, write_arrays
from oodbench.protocol.schema import READING_KEYS, Input
from oodbench.stats.metrics.detection import mean_average_precision

VALIDATION_SHARE = 0.15  # of the training parts, on which the locator's training is stopped


def best_box(detections: np.ndarray, feature: int, confidence: float) -> np.ndarray | None:
    """Returns the most confident detection of this feature, if any is confident enough."""
    own = detections[(detections[:, 0] == feature) & (detections[:, 5] > confidence)]
    own = own[(own[:, 3:5] > own[:, 1:3]).all(1)]
    return own[own[:, 5].argmax(), 1:5].astype(float) if len(own) else None


@dataclass(frozen=True)
class Locating:
    locator: Locator
    identity: Callable[[], str]
    device: str
    seed: int

    def fold(self, parts: Parts, division: FoldIndices) -> tuple[Fold, dict[str, Any]]:
        """Returns the fold, and the figures for the leaderboard. No detector sees a row whose feature was not found."""
        labels = parts.labels
        found = self._detect(self.fit(parts, division), labels.files, parts.inputs)
        boxes = [
            best_box(found[file], feature, self.locator.confidence)
            for file, feature in zip(labels.files, labels.indices("feature"), strict=True)
        ]
        missed = np.array([box is None for box in boxes])
        tested = list(dict.fromkeys(labels.files[row] for row in division.tested))
        facts: dict[str, Any] = {"map50": None, "missed_training": int(missed[[*division.kept, *division.held]].sum())}
        for kind, rows in (("good", ~labels.is_bad), ("bad", labels.is_bad)):
            facts |= {
                kind: int(rows[division.tested].sum()),
                f"missed_{kind}": int((rows & missed)[division.tested].sum()),
            }
        if labels.scenes and tested:
            facts["map50"] = mean_average_precision([found[f] for f in tested], [labels.scenes[f] for f in tested])
        left = {side: rows[~missed[rows]] for side, rows in vars(division).items() if side != "name"}
        nothing_to_test = len(division.tested) and not len(left["tested"])
        if nothing_to_test or np.sum(~labels.is_bad[left["kept"]]) < 2:
            raise InputError(
                f"in fold {division.name} the locator misses {missed.sum():,} of {len(missed):,} rows, which leaves "
                "too few. Train it longer, or lower locator.confidence."
            )
        crops = parts.cut(np.array([WHOLE if box is None else box for box in boxes]))
        fold = make_fold(parts, crops, dataclasses.replace(division, **left))
        lost = division.tested[missed[division.tested]]
        if parts.spec.made_up_defects:
            lost = lost[~labels.is_bad[lost]]
        return dataclasses.replace(fold, missed=crops[lost] if len(lost) else None), facts

    def fit(self, parts: Parts, division: FoldIndices) -> Path:
        """Fits the locator, and returns the folder that it wrote. It never sees the holdout, which sets thresholds."""
        labels, features = parts.labels, parts.labels.names("feature") or ("part",)
        if self.locator.trains() and not labels.scenes:
            raise InputError("the locator has no `weights`, and the table has no `box` or `box_labels` to train it on.")
        sides: list[dict[Path, np.ndarray]] = [{}, {}]  # the labelled boxes of the images to train and to stop on
        if self.locator.trains():
            stops_on = is_held_out(parts.whole[division.kept], VALIDATION_SHARE, self.seed)
            rows_of_sides = (division.kept[~stops_on], division.kept[stops_on])
            images = [sorted({labels.files[row] for row in rows}) for rows in rows_of_sides]
            sides = [{file: labels.scenes[file] for file in side} for side in images]

        def make(folder: Path) -> None:
            train, holdout = (
                [
                    Scene(functools.partial(preprocess.open_image, file, parts.inputs), labels.scenes[file])
                    for file in side
                ]
                for side in sides
            )
            progress.say(f"Fitting the locator for fold {division.name}")
            with progress.task("locator, percent", 100) as advance:
                try:
                    self.locator.fit(LocatorData(train, holdout, features, self.seed, self.device, advance), folder)
                except (InputError, OSError):
                    raise
                except Exception as error:
                    raise InputError(f"the locator failed: {describe(error)}") from error

        key = keys.locator(self.identity() + _reading(parts.inputs), sides, features, self.seed)
        return entries.folder("locators", key, make)

    def _detect(self, folder: Path, files: list[Path], inputs: Input) -> dict[Path, np.ndarray]:
        files = sorted(set(files))
        file = entries.entry("detections", keys.detections(folder, files, _reading(inputs)))
        if not (stored := read_arrays(file)):
            stored = {}, {}
            with self.locator.open(folder, self.device) as locate, progress.task("locating", len(files)) as advance:
                for number, image in enumerate(files):
                    stored[0][str(number)] = locate(preprocess.open_image(image, inputs))
                    advance(1)
            write_arrays(file, *stored)
        return {image: stored[0][str(number)] for number, image in enumerate(files)}


def _reading(inputs: Input) -> str:
    """Returns the settings that decide what picture the locator gets of a file."""
    return inputs.model_dump_json(include=set(READING_KEYS))
