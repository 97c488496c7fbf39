"""Tells whether code still computes what it did. A key lists what a result depends on, and can miss something."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from oodbench.data.samples import Samples
from oodbench.engine.backbones.extractor import FeatureExtractor, to_inputs
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.files.atomic import locked, read_arrays, write_arrays

PROBES = 4  # fixed inputs for a backbone, and stored samples of each set


def agrees(now: np.ndarray, then: np.ndarray, spread: float, precision: str) -> bool:
    """Returns whether two results differ by no more than another batch or machine would make them.

    `spread` is their scale.
    """
    slack = 1e-3 if precision == "float32" else 5e-2
    return now.shape == then.shape and np.allclose(now, then, rtol=slack / 10, atol=slack * spread, equal_nan=True)


def probed_rows(count: int) -> np.ndarray:
    """Returns the positions of the few samples of a set that are computed again."""
    return np.linspace(0, count - 1, min(count, PROBES)).astype(np.int64)


def feature_cache(first_choice: Path, extractor: FeatureExtractor, witnesses: Sequence[Samples] = ()) -> FeatureCache:
    """Returns cached outputs that come from a network which answers as this one does.

    That is the folder `first_choice`, unless the network has changed in a way that its key does not show. It is tried
    on fixed inputs, and on a few samples of each of the `witnesses`.
    """
    inputs = torch.rand(PROBES, *extractor.shape, generator=torch.Generator().manual_seed(0))
    inputs *= torch.linspace(0.25, 1, PROBES).view(-1, *[1] * len(extractor.shape))
    with torch.no_grad():
        outputs = extractor.network.outputs(inputs.to(extractor.accelerator.device))
    answers = torch.cat([outputs.features, outputs.logits], dim=1).cpu().numpy()
    with locked(first_choice):
        for number in itertools.count():
            folder = first_choice.with_name(f"{first_choice.name}-{number}")
            stored = read_arrays(folder / "answers")
            if not stored and not any(folder.glob("*.npy")):
                write_arrays(folder / "answers", {"answers": answers}, {})
                break
            if not stored or not agrees(
                answers, stored[0]["answers"], answers.std() / 10, extractor.accelerator.precision
            ):
                continue
            if all(_holds_outputs_of(FeatureCache(folder), extractor, samples) for samples in witnesses):
                break
    return FeatureCache(folder)


def _holds_outputs_of(cache: FeatureCache, extractor: FeatureExtractor, samples: Samples) -> bool:
    """Returns whether the network gives a few of these samples the outputs that the cache has for them, if any."""
    few = samples[probed_rows(len(samples))]
    if not len(few) or len(cache.missing(few.hashes)):
        return True
    outputs = extractor.compute_outputs(to_inputs(few, extractor.shape, extractor.accelerator))
    now = torch.cat([outputs.features, outputs.logits], dim=1).cpu().numpy()
    then = np.concatenate([cache.read(few.hashes, "features"), cache.read(few.hashes, "logits")], axis=1)
    precision = extractor.accelerator.precision if extractor.accelerator.device.type == "cpu" else "tf32"
    return agrees(now, then, then.std(), precision)
