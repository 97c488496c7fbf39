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
from oodbench.data.folds.crossvalidation import FoldIndices, fold_to_evaluate
from oodbench.data.folds.fold import Fold, is_held_out
from oodbench.data.images import preprocess
from oodbench.data.labels.boxes import WHOLE
from oodbench.data.labels.rows import Labels
from oodbench.data.parts.table_samples import Parts
from oodbench.errors import InputError, describe
from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.protocol.schema import READING_KEYS, Input
from oodbench.stats.metrics.boxes import mean_average_precision

VALIDATION_SHARE = 0.15  # of the training parts, on which the locator's training is stopped

BoxesByFile = dict[Path, np.ndarray]  # labelled ones as in `Scene.boxes`, or a locator's detections


def best_box(detections: np.ndarray, feature: int, confidence: float) -> np.ndarray | None:
    """Returns the most confident detection of this feature, if any is confident enough and has an area."""
    features = detections[:, 0]
    boxes = detections[:, 1:5]
    confidences = detections[:, 5]
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    counts = (features == feature) & (confidences > confidence) & has_area
    if not counts.any():
        return None
    return boxes[counts][confidences[counts].argmax()].astype(float)


@dataclass(frozen=True)
class Locating:
    """A protocol's locator, with what it takes to fit and run it. Fits and detections are cached."""

    locator: Locator
    identity: Callable[[], str]  # of the locator, for the cache's keys
    device: str
    seed: int

    def fold(self, parts: Parts, division: FoldIndices) -> tuple[Fold, dict[str, Any]]:
        """Returns the fold, and the figures for the leaderboard. No detector sees a row whose feature was not found."""
        labels = parts.labels
        detections = self._detect(self.fit(parts, division), labels.files, parts.inputs)
        boxes = [
            best_box(detections[file], feature, self.locator.confidence)
            for file, feature in zip(labels.files, labels.indices("feature"), strict=True)
        ]
        is_missed = np.array([box is None for box in boxes])
        found = division.where(~is_missed)
        missed = division.where(is_missed)
        nothing_to_test = len(division.tested) and not len(found.tested)
        if nothing_to_test or np.sum(~labels.is_bad[found.kept]) < 2:
            raise InputError(
                f"in fold {division.name} the locator misses {is_missed.sum():,} of {len(is_missed):,} rows, which "
                "leaves too few. Train it longer, or lower locator.confidence."
            )
        crops = parts.cut(np.array([WHOLE if box is None else box for box in boxes]))
        fold = fold_to_evaluate(parts, crops, found)
        rejected = missed.tested
        if parts.spec.made_up_defects:  # then the table's own bad rows are not tested
            rejected = rejected[~labels.is_bad[rejected]]
        if len(rejected):
            fold = dataclasses.replace(fold, missed=crops[rejected])
        return fold, _figures(labels, detections, division, missed)

    def fit(self, parts: Parts, division: FoldIndices) -> Path:
        """Fits the locator, and returns the folder that it wrote. It never sees the holdout, which sets thresholds."""
        train, stopping = self._scenes_to_learn_from(parts, division)
        features = parts.labels.names("feature") or ("part",)

        def fit_into(folder: Path) -> None:
            progress.say(f"Fitting the locator for fold {division.name}")
            train_scenes = _as_scenes(train, parts.inputs)
            stopping_scenes = _as_scenes(stopping, parts.inputs)
            with progress.task("locator, percent", 100) as advance:
                data = LocatorData(train_scenes, stopping_scenes, features, self.seed, self.device, advance)
                try:
                    self.locator.fit(data, folder)
                except (InputError, OSError):
                    raise
                except Exception as error:
                    raise InputError(f"the locator failed: {describe(error)}") from error

        key = keys.locator(self.identity() + _reading(parts.inputs), [train, stopping], features, self.seed)
        return entries.folder("locators", key, fit_into)

    def _scenes_to_learn_from(self, parts: Parts, division: FoldIndices) -> tuple[BoxesByFile, BoxesByFile]:
        """Returns the labelled images to train on, and those to stop the training on."""
        if not self.locator.trains():
            return {}, {}
        labels = parts.labels
        if not labels.scenes:
            raise InputError("the locator has no `weights`, and the table has no `box` or `box_labels` to train it on.")

        def scenes_of(rows: np.ndarray) -> BoxesByFile:
            files = sorted({labels.files[row] for row in rows})
            return {file: labels.scenes[file] for file in files}

        stops_on = is_held_out(parts.whole[division.kept], VALIDATION_SHARE, self.seed)
        return scenes_of(division.kept[~stops_on]), scenes_of(division.kept[stops_on])

    def _detect(self, fitted: Path, files: list[Path], inputs: Input) -> BoxesByFile:
        """Returns the detections in each file, by the locator that was fitted into this folder."""
        files = sorted(set(files))
        entry = entries.entry("detections", keys.detections(fitted, files, _reading(inputs)))
        stored = read_arrays(entry)
        if stored:
            by_number, _ = stored
        else:
            by_number = {}
            with self.locator.open(fitted, self.device) as locate, progress.task("locating", len(files)) as advance:
                for number, file in enumerate(files):
                    by_number[str(number)] = locate(preprocess.open_image(file, inputs))
                    advance(1)
            write_arrays(entry, by_number, {})
        return {file: by_number[str(number)] for number, file in enumerate(files)}


def _figures(labels: Labels, detections: BoxesByFile, division: FoldIndices, missed: FoldIndices) -> dict[str, Any]:
    """Returns how well the locator did in one fold, as run.json keeps it. `missed` has the rows that it missed."""
    tested_files = list(dict.fromkeys(labels.files[row] for row in division.tested))
    map50 = None
    if labels.scenes and tested_files:
        found = [detections[file] for file in tested_files]
        map50 = mean_average_precision(found, [labels.scenes[file] for file in tested_files])
    is_bad = labels.is_bad
    return {
        "map50": map50,
        "missed_training": len(missed.kept) + len(missed.held),
        "good": int(np.sum(~is_bad[division.tested])),
        "missed_good": int(np.sum(~is_bad[missed.tested])),
        "bad": int(np.sum(is_bad[division.tested])),
        "missed_bad": int(np.sum(is_bad[missed.tested])),
    }


def _as_scenes(boxes_by_file: BoxesByFile, inputs: Input) -> list[Scene]:
    return [
        Scene(functools.partial(preprocess.open_image, file, inputs), boxes) for file, boxes in boxes_by_file.items()
    ]


def _reading(inputs: Input) -> str:
    """Returns the settings that decide what picture the locator gets of a file."""
    return inputs.model_dump_json(include=set(READING_KEYS))
