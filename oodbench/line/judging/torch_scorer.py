"""Scores with the detector that a bundle holds."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np

from oodbench import progress
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.fitted import Fitted
from oodbench.errors import describe
from oodbench.line.bundle import archive, held_out
from oodbench.line.bundle.components import build_component
from oodbench.line.bundle.patterns import check_patterns
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.bundle.saving import load_fitted, read_record
from oodbench.line.judging.decoding import DecodedSample, PartDecoder
from oodbench.line.judging.locating import LazyLocator
from oodbench.line.judging.scorer import SampleScore, loading
from oodbench.registry import Registry


class TorchScorer:
    """A `Scorer` around a `Fitted`."""

    def __init__(self, record: BundleRecord, fitted: Fitted, decoder: PartDecoder) -> None:
        self.record = record
        self.fitted = fitted
        self.decoder = decoder
        self.batch_size = 1 if record.input.tile else fitted.batch_builder.batch_size  # one image's tiles fill batches

    @classmethod
    def open(
        cls,
        path: Path,
        folder: Path,
        registry: Registry,
        device: str | None,
        batch_size: int | None,
        resources: ExitStack,
    ) -> Self:
        """Unpacks a bundle into `folder`, and builds its detector. Any locator runs until `resources` is closed."""
        manifest = archive.unpack(path, folder)
        with loading(path):
            record = read_record(manifest, registry)
            accelerator = Accelerator(device, record.precision, batch_size)
            locator = None
            if record.locator:
                component = build_component("locators", record.locator, registry, folder)
                locator = LazyLocator(component, folder / "locator", str(accelerator.device), resources)
            fitted = load_fitted(record, registry, folder, accelerator)
            good_scores, _ = held_out.read_scores(folder)
            with progress.hidden():
                check_patterns(fitted, record.input.sample_kind, record, spread=float(good_scores.std()))
            return cls(record, fitted, PartDecoder.of(record, fitted, folder, locator))

    def score(self, samples: Sequence[DecodedSample]) -> list[SampleScore]:
        """Scores the samples together. If that fails, it scores each alone, so that only the culprit gets an error."""
        scored = self.fitted.score(self.decoder.as_samples(samples), whole_maps=True)
        if scored.error and len(samples) > 1:
            return [self.score([sample])[0] for sample in samples]
        if scored.error:
            return [SampleScore(error=describe(scored.error))]
        heat_maps = np.concatenate(scored.maps) if scored.maps else [None] * len(samples)
        kinds = scored.resembles or [""] * len(samples)
        all_logits = np.concatenate(scored.logits) if scored.logits else [None] * len(samples)
        results = zip(scored.scores.tolist(), heat_maps, kinds, all_logits, strict=True)
        return [SampleScore(score, heat, resembles=kind, logits=logits) for score, heat, kind, logits in results]
