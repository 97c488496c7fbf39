"""Scores a set with all the variants of one fit, batch by batch, so that they can share work."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.contract.batch import Scores
from oodbench.contract.detector import Detector
from oodbench.data.images.tiles import Tiling, shrink
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator, out_of_memory
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.views import View

Seconds = Callable[[], float]


@dataclass
class Scored:
    """One variant's scores and heat maps, batch by batch; or the error that ended it."""

    parts: list[np.ndarray] = field(default_factory=list)
    maps: list[np.ndarray] = field(default_factory=list)
    own_seconds: float = 0  # what this variant would have taken alone
    backbone_seconds: float = 0  # what the cached outputs took when they were computed
    error: Exception | None = None

    def add(self, other: "Scored") -> None:
        self.parts += other.parts
        self.maps += other.maps
        self.own_seconds += other.own_seconds
        self.backbone_seconds += other.backbone_seconds
        self.error = self.error or other.error

    @property
    def seconds(self) -> float:
        return self.own_seconds + self.backbone_seconds

    @property
    def scores(self) -> np.ndarray:
        if self.error:
            raise self.error
        return np.concatenate([np.empty(0), *self.parts])


class _SharedWork:
    """The results of `Batch.shared` for one batch, and the time that the present variant has saved through them."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self.results: dict[Hashable, tuple[Any, Seconds]] = {}
        self.paid: set[Hashable] = set()
        self.saved: list[Seconds] = []

    def __call__(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self.results:
            self.results[key] = self.accelerator.timed(compute)
        elif key not in self.paid:
            self.saved.append(self.results[key][1])
        self.paid.add(key)
        return self.results[key][0]


def score_all(detectors: Sequence[Detector], batch_builder: BatchBuilder, samples: Samples, title: str) -> list[Scored]:
    """Returns a result for each detector. One that fails is left out from then on; the others go on."""
    results = [Scored() for _ in detectors]
    accelerator = batch_builder.accelerator

    def step(part: Samples) -> dict[int, Scored]:
        shared = _SharedWork(accelerator)
        before = sum(extractor.spared_seconds for extractor in set(batch_builder.extractors))
        batch, loading = accelerator.timed(lambda: batch_builder.batch(part, memo=shared))
        spared = sum(extractor.spared_seconds for extractor in set(batch_builder.extractors)) - before
        done = {}
        for index, detector in enumerate(detectors):
            if results[index].error:
                continue
            shared.paid, shared.saved = set(), []
            try:
                raw, own = accelerator.timed(functools.partial(detector.score, batch))
                maps = [_checked_maps(raw.maps, part, batch_builder.shape)] if isinstance(raw, Scores) else []
                scores = _checked(raw.values if isinstance(raw, Scores) else raw, part)
                alone = spared + sum(seconds() for seconds in (loading, own, *shared.saved))
                done[index] = Scored([scores], maps, alone)
            except Exception as error:
                if out_of_memory(error) and len(part) > 1:
                    raise
                results[index].error = error
        return done

    for done in View(batch_builder, samples, title).each(step):
        if not done:
            break
        for index, scored in done.items():
            results[index].add(scored)
    for result in results:
        result.backbone_seconds = sum(
            float(extractor.cached_column(samples, "seconds").sum())
            for extractor in batch_builder.cached
            if len(samples)
        )
    return results


def score_in_tiles(
    detectors: Sequence[Detector],
    batch_builder: BatchBuilder,
    images: Samples,
    title: str,
    tiling: Tiling,
    whole_maps: bool,
) -> list[Scored]:
    """An image gets the highest score of its tiles, and their joined heat maps."""
    results = [Scored() for _ in detectors]
    with progress.task(title, len(images)) as advance:
        for row in range(len(images)):
            going = [index for index, result in enumerate(results) if not result.error]
            with progress.hidden():
                scored = score_all(
                    [detectors[i] for i in going], batch_builder, tiling.cut(images[row : row + 1]), title
                )
            for index, tiles in zip(going, scored, strict=True):
                results[index].add(tiles if tiles.error else _joined(tiles, tiling, whole_maps))
            advance(1)
    return results


def _joined(tiles: Scored, tiling: Tiling, whole_maps: bool) -> Scored:
    maps = []
    if tiles.maps:
        heat = tiling.join(np.concatenate(tiles.maps))[None]
        maps.append(heat if whole_maps else shrink(heat))
    return Scored([tiles.scores.max(keepdims=True)], maps, tiles.own_seconds, tiles.backbone_seconds)


def _checked_maps(maps: torch.Tensor, samples: Samples, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the heat maps at the size of the input."""
    if maps.ndim != 3 or len(maps) != len(samples) or not maps.isfinite().all():
        raise ValueError(f"heat maps must be finite and N×H×W; these have shape {tuple(maps.shape)}")
    return torch.nn.functional.interpolate(maps[:, None].float(), shape[1:], mode="bilinear")[:, 0].cpu().numpy()


def _checked(raw: Any, samples: Samples) -> np.ndarray:
    if raw is None:
        raise TypeError("score returned None")
    scores = raw.detach().cpu().double().numpy() if isinstance(raw, torch.Tensor) else np.asarray(raw, np.float64)
    if scores.shape != (len(samples),):
        raise ValueError(f"score returned shape {scores.shape} for {len(samples)} samples; expected one number each")
    if not (finite := np.isfinite(scores)).all():
        raise ValueError(
            f"score returned {'NaN' if np.isnan(scores[~finite][0]) else 'infinity'} for {samples.ids[~finite][0]}"
        )
    return scores.copy()
