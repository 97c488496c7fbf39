"""`oodbench.load`: a bundle that gives verdicts."""

import dataclasses
import functools
import itertools
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
import pandas as pd
from PIL import Image

from oodbench import progress
from oodbench.data.images import preprocess
from oodbench.data.images.framing import Frame
from oodbench.engine.accelerator import Accelerator
from oodbench.errors import InputError, describe, suggest
from oodbench.line.bundle import archive, calibration
from oodbench.line.bundle.components import build_component
from oodbench.line.bundle.patterns import check_patterns
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.bundle.saving import load_fitted
from oodbench.line.judging.decoding import DecodedPart, PartDecoder, Verdict, as_samples
from oodbench.line.judging.defects import Box, defect_boxes
from oodbench.line.judging.drift import DriftMonitor, too_many_flagged
from oodbench.line.judging.inputs import Part, gather, is_three_planes
from oodbench.registry import Registry
from oodbench.stats.thresholds.conformal import p_values

COLUMNS = ["file", "score", "p_value", "verdict", "error"]
EXTRA_COLUMNS = ["warning", "boxes"]


class Bundle:
    """Made by `oodbench.load`, and safe for threads. `card` is its card, and `manifest` all that it records."""

    def __init__(self, path: Path, registry: Registry, device: str | None, batch_size: int | None) -> None:
        self.folder, self._resources = Path(tempfile.mkdtemp(prefix="oodbench-")), ExitStack()
        self._resources.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.close = weakref.finalize(self, self._resources.close)
        self.manifest = archive.unpack(path, self.folder)
        self.card = (self.folder / archive.CARD).read_text("utf-8")
        try:
            self.record = record = BundleRecord.model_validate(self.manifest)
            self.threshold = record.threshold.value
            self._good, self.seen = calibration.read_scores(self.folder)
            accelerator = Accelerator(device, record.precision, batch_size)
            locator = build_component("locators", record.locator, registry, self.folder) if record.locator else None
            self.fitted = load_fitted(record, registry, self.folder, accelerator)
            decoder = PartDecoder.of(record, self.fitted, self.folder)
            with progress.hidden():
                check_patterns(self.fitted, decoder.inputs.sample_kind, record, float(self._good.std()))
        except (InputError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} cannot be loaded: {describe(error)}") from error
        self._problem, self._input = decoder.problem, decoder.inputs
        start = _opener(locator, self.folder / "locator", str(accelerator.device), self._resources)
        self.decoder = dataclasses.replace(decoder, locator=locator, start=start)
        self.warns_of_drift = True  # turn it off for images that do not come as they would on a line
        self._drift = DriftMonitor(self._good, self.threshold, record.threshold.false_alarm)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def columns(self) -> list[str]:
        return [*COLUMNS, "feature"] if self._problem.features else list(COLUMNS)

    @property
    def warning(self) -> str:
        """Says so while the latest scores, over all calls, are unlike those of the calibration."""
        return self._drift.warning

    def columns_with(self, extra: Sequence[str]) -> list[str]:
        """Returns the table's columns, followed by those of `warning` and `boxes` that `extra` names."""
        extra = [extra] if isinstance(extra, str) else extra
        if unknown := [name for name in extra if name not in EXTRA_COLUMNS]:
            raise InputError(f"There is no extra column '{unknown[0]}'. {suggest(unknown[0], EXTRA_COLUMNS)}")
        return [*self.columns, *(name for name in EXTRA_COLUMNS if name in extra)]

    def score(self, items: Any, extra: Sequence[str] = ()) -> pd.DataFrame:
        """Returns a table of verdicts for files, folders, tables, PIL images, arrays or `oodbench.Part`s."""
        columns = self.columns_with(extra)
        verdicts = self.verdicts(items, locate="boxes" in columns)
        return pd.DataFrame([[getattr(verdict, name) for name in columns] for verdict in verdicts], columns=columns)

    def stream(self, items: Any) -> Iterator[Verdict]:
        """Yields each image's verdict, with its heat map and boxes, before it asks `items` for the next image."""
        return self._judged(map(self.decoder.rows, self.parts(items)), locate=True)

    def verdicts(self, items: Any, locate: bool = False) -> Iterator[Verdict]:
        """Yields the verdicts batch by batch, which is faster. `locate` adds their boxes and `original_heat`."""
        rows = itertools.chain.from_iterable(map(self.decoder.rows, self.parts(items)))
        size = 1 if self._input.tile else self.fitted.batch_builder.batch_size
        return self._judged(iter(lambda: list(itertools.islice(rows, size)), []), locate)

    def _judged(self, batches: Iterable[list[DecodedPart]], locate: bool) -> Iterator[Verdict]:
        scored = flagged = 0
        for batch in batches:
            with progress.hidden():
                self._score([row for row in batch if not row.verdict.error])
            for row in batch:
                verdict = self._decided(row)
                scored, flagged = scored + (not verdict.error), flagged + (verdict.verdict == "bad")
                yield self._located(verdict, row.frame) if locate and row.frame else verdict
        self._check_share(flagged, scored)

    def parts(self, items: Any, encoding: str | None = None) -> Iterable[Part]:
        """Returns the images that `items` stand for, not yet opened. `encoding` is that of any tables."""
        if self._input.bands and getattr(items, "ndim", 0) == 3 and items.shape[2] > 4:
            items = [items]  # H×W×bands, which would otherwise pass for a stack of grey images
        elif is_three_planes(items):
            items = self._three_planes(items)
        return gather(items, self.record.table, self.decoder.needed, self._input.kind == "sequence", encoding)

    def open(self, image: Any) -> Image.Image:
        """Returns a file or an array as the upright 8-bit picture that `Verdict.original_heat` lies over."""
        return preprocess.open_image(image, self._input)

    def _three_planes(self, array: Any) -> Any:
        """3×H×W can be three grey images or one in colour. It is read as what the bundle was fitted on."""
        grey = self.record.grey or self._input.channels == 1
        advice = "pass list(array) for three images, or [array] for one"
        if not grey and self.record.grey is None:
            raise InputError(f"An array of shape {tuple(array.shape)} may be grey or in colour: {advice}.")
        if grey:
            progress.warn(f"An array of shape {tuple(array.shape)} is taken for three grey images. If not, {advice}.")
        return list(array) if grey else [array]

    def _score(self, rows: list[DecodedPart]) -> None:
        """Gives each row its score, p-value and heat map, or else an error."""
        if not rows:
            return
        scored = self.fitted.score(as_samples(rows, self._problem, self._input.sample_kind), whole_maps=True)
        if scored.error and len(rows) > 1:  # one at a time, so that only the culprit gets an error
            for row in rows:
                self._score([row])
        elif scored.error:
            rows[0].verdict.error = describe(scored.error)
        else:
            heat = np.concatenate(scored.maps) if scored.maps else [None] * len(rows)
            for row, score, p, maps in zip(rows, scored.scores, p_values(self._good, scored.scores), heat, strict=True):
                row.verdict.score, row.verdict.p_value, row.verdict.heat = float(score), float(p), maps

    def _decided(self, row: DecodedPart) -> Verdict:
        verdict, band = row.verdict, self.record.threshold.review
        verdict.error = "; ".join(filter(None, [row.fault, verdict.error]))
        if verdict.error:
            return verdict
        if verdict.score > self.threshold:
            verdict.verdict = "bad"
        elif band and verdict.score > band.value:
            verdict.verdict = "review"
        else:
            verdict.verdict = "good"
        if self.warns_of_drift and self._drift.add(verdict.score):
            progress.warn(f"At {verdict.file}: {self.warning}.")
        verdict.warning = self.warning
        return verdict

    def _located(self, verdict: Verdict, frame: Frame) -> Verdict:
        """Returns a copy with the heat map over the original and, unless the part is good, boxes."""
        heat = None if verdict.heat is None else frame.place(verdict.heat, self._input)
        boxes: list[Box] = []
        if verdict.verdict in ("bad", "review"):
            if heat is not None and self.record.heat:
                boxes = defect_boxes(heat, *self.record.heat)
            elif self._problem.boxed:
                left, top, right, bottom = map(round, frame.box)
                boxes = [(left, top, right, bottom)]
        return dataclasses.replace(verdict, original_heat=heat, boxes=boxes)

    def _check_share(self, flagged: int, scored: int) -> None:
        rate = self.record.threshold.false_alarm
        if self.warns_of_drift and too_many_flagged(flagged, scored, rate, chance=1e-3):
            progress.warn(
                f"{flagged:,} of {scored:,} are flagged, where calibration predicts {rate.value:.1%} of good parts. "
                "Unless that many are bad, the light, camera or product has changed: look at some, and fit again."
            )


def _opener(locator: Any, folder: Path, device: str, resources: ExitStack) -> Callable[[], Callable[[Any], np.ndarray]]:
    """Returns a function that opens the locator on its first call. Threads take turns with it."""
    opened, lock = functools.cache(lambda: resources.enter_context(locator.open(folder, device))), Lock()

    def locate(image: Any) -> np.ndarray:
        with lock:
            return opened()(image)

    def start() -> Callable[[Any], np.ndarray]:
        with lock:
            opened()
        return locate

    return start


def load(
    path: str | Path, *, plugins: Sequence[str | Path] = (), device: str | None = None, batch_size: int | None = None
) -> Bundle:
    """Open a bundle. It is checked against its checksums, and nothing in it is run as code."""
    return Bundle(Path(path).expanduser(), Registry(plugins), device, batch_size)
