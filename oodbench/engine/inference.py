"""Scores a set with all the variants of one fit, batch by batch, so that they can share work."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.contract.batch import Scores
from oodbench.contract.detector import Detector
from oodbench.data.images.tiles import Tiling, shrink
from oodbench.data.labels.words import UNNAMED_DEFECT
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator, out_of_memory
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.split_view import SplitView

Seconds = Callable[[], float]  # asked for later, since on CUDA that waits for the device


@dataclass
class Scored:
    """One variant's scores and heat maps, batch by batch; or the error that ended it."""

    batches: list[np.ndarray] = field(default_factory=list)
    maps: list[np.ndarray] = field(default_factory=list)
    own_seconds: float = 0  # what this variant would have taken alone
    backbone_seconds: float = 0  # what the cached outputs took when they were computed
    error: Exception | None = None
    resembles: list[str] = field(default_factory=list)  # a known kind of defect or "" for each sample, if any is known
    logits: list[np.ndarray] = field(default_factory=list)  # of each batch, if the fit is `predicting`

    def add(self, other: "Scored") -> None:
        self.batches += other.batches
        self.maps += other.maps
        self.resembles += other.resembles
        self.logits += other.logits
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
        return np.concatenate([np.empty(0), *self.batches])


class _SharedWork:
    """The results of `Batch.shared` for one batch, and the time that the present variant has saved through them."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self.results: dict[Hashable, tuple[Any, Seconds]] = {}
        self.paid: set[Hashable] = set()
        self.saved: list[Seconds] = []

    def start_variant(self) -> None:
        self.paid = set()
        self.saved = []

    def __call__(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self.results:
            self.results[key] = self.accelerator.timed(compute)
        elif key not in self.paid:
            self.saved.append(self.results[key][1])
        self.paid.add(key)
        return self.results[key][0]


def score_all(detectors: Sequence[Detector], builder: BatchBuilder, samples: Samples, title: str) -> list[Scored]:
    """Returns a result for each detector. One that fails is left out from then on; the others go on."""
    results = [Scored() for _ in detectors]

    def score_batch(some: Samples) -> dict[int, Scored]:
        working = {index: detectors[index] for index, result in enumerate(results) if not result.error}
        return _score_batch(working, builder, some)

    for scored_by_index in SplitView(builder, samples, title).each(score_batch):
        for index, scored in scored_by_index.items():
            results[index].add(scored)
        if all(result.error for result in results):
            break
    if len(samples):
        cached_seconds = sum(float(extractor.cached_column(samples, "seconds").sum()) for extractor in builder.cached)
        for result in results:
            result.backbone_seconds = cached_seconds
    return results


def _score_batch(detectors: Mapping[int, Detector], builder: BatchBuilder, samples: Samples) -> dict[int, Scored]:
    """Builds one batch and scores it with each detector. Each is charged the time that it would have taken alone."""
    accelerator = builder.accelerator
    shared = _SharedWork(accelerator)
    spared_before = _spared_seconds(builder)
    batch, loading = accelerator.timed(lambda: builder.batch(samples, memo=shared))
    spared = _spared_seconds(builder) - spared_before
    logits = [batch.logits.cpu().numpy().copy()] if builder.predicts else []
    results = {}
    for index, detector in detectors.items():
        shared.start_variant()
        try:
            returned, scoring = accelerator.timed(functools.partial(detector.score, batch))
            maps = [_checked_maps(returned.maps, samples, builder.shape)] if isinstance(returned, Scores) else []
            scores = _checked(returned.values if isinstance(returned, Scores) else returned, samples)
            seconds_alone = spared + sum(seconds() for seconds in (loading, scoring, *shared.saved))
            results[index] = Scored([scores], maps, seconds_alone, resembles=_resembled_kinds(returned), logits=logits)
        except Exception as error:
            if out_of_memory(error) and len(samples) > 1:  # the batch is halved, and tried again
                raise
            results[index] = Scored(error=error)
    return results


def _spared_seconds(builder: BatchBuilder) -> float:
    return sum(extractor.spared_seconds for extractor in set(builder.extractors))


def score_in_tiles(
    detectors: Sequence[Detector],
    batch_builder: BatchBuilder,
    images: Samples,
    title: str,
    tiling: Tiling,
    whole_maps: bool,
) -> list[Scored]:
    """Scores images that are cut into tiles. Each gets the highest score of its tiles, and their joined heat maps."""
    results = [Scored() for _ in detectors]
    with progress.task(title, len(images)) as advance:
        for position in range(len(images)):
            working = [index for index, result in enumerate(results) if not result.error]
            tiles = tiling.cut(images[position : position + 1])
            with progress.hidden():
                tile_scores = score_all([detectors[index] for index in working], batch_builder, tiles, title)
            for index, scored in zip(working, tile_scores, strict=True):
                results[index].add(scored if scored.error else _joined(scored, tiling, whole_maps))
            advance(1)
    return results


def _joined(tiles: Scored, tiling: Tiling, whole_maps: bool) -> Scored:
    maps = []
    if tiles.maps:
        heat = tiling.join(np.concatenate(tiles.maps))[None]
        maps.append(heat if whole_maps else shrink(heat))
    highest = int(tiles.scores.argmax())
    only_highest = slice(highest, highest + 1)
    return replace(tiles, batches=[tiles.scores[only_highest]], maps=maps, resembles=tiles.resembles[only_highest])


def _resembled_kinds(returned: object) -> list[str]:
    if not isinstance(returned, Scores) or returned.likeness is None:
        return []
    highest, indices = returned.likeness.max(1)
    pairs = zip(highest.tolist(), indices.tolist(), strict=True)
    kinds = ["" if kind == UNNAMED_DEFECT else kind for kind in returned.kinds]
    return [kinds[index] if likeness > 0 else "" for likeness, index in pairs]


def _checked_maps(maps: torch.Tensor, samples: Samples, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the heat maps at the size of the input."""
    if maps.ndim != 3 or len(maps) != len(samples):
        raise ValueError(f"heat maps must be N×H×W; these have shape {tuple(maps.shape)}")
    if not maps.isfinite().all():
        raise ValueError("heat maps must be finite; these hold NaN or infinity")
    return torch.nn.functional.interpolate(maps[:, None].float(), shape[1:], mode="bilinear")[:, 0].cpu().numpy()


def _checked(raw: Any, samples: Samples) -> np.ndarray:
    if raw is None:
        raise TypeError("score returned None")
    scores = raw.detach().cpu().double().numpy() if isinstance(raw, torch.Tensor) else np.asarray(raw, np.float64)
    if scores.shape != (len(samples),):
        raise ValueError(f"score returned shape {scores.shape} for {len(samples)} samples; expected one number each")
    is_finite = np.isfinite(scores)
    if not is_finite.all():
        first = is_finite.argmin()
        raise ValueError(f"score returned {'NaN' if np.isnan(scores[first]) else 'infinity'} for {samples.ids[first]}")
    return scores.copy()
