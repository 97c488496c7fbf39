"""Finds the cached outputs of a network, and makes sure that they come from one that answers as it does."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from oodbench.contract.batch import Outputs
from oodbench.data.samples import Samples
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.engine.backbones.passes import to_inputs
from oodbench.engine.tolerance import PROBES, agrees, probed_rows
from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.files.atomic import locked


def feature_cache(keyed_folder: Path, extractor: FeatureExtractor, witnesses: Sequence[Samples] = ()) -> FeatureCache:
    """Returns the cache for this network, in the first numbered folder of its key that is empty or agrees with it.

    A network may change in a way that its key does not show. So each folder keeps the answers to fixed inputs, and
    the network must give those again, and the cached outputs of a few samples of each of the `witnesses`.
    """
    answers = _answers_to_fixed_inputs(extractor)
    with locked(keyed_folder):
        for number in itertools.count():
            cache = FeatureCache(keyed_folder.with_name(f"{keyed_folder.name}-{number}"))
            stored = read_arrays(cache.folder / "answers")
            if not stored and not any(cache.folder.glob("*.npy")):
                write_arrays(cache.folder / "answers", {"answers": answers}, {})
                break
            precision = extractor.accelerator.precision
            answers_alike = stored and agrees(answers, stored[0]["answers"], answers.std() / 10, precision)
            if answers_alike and all(_holds_outputs_of(cache, extractor, samples) for samples in witnesses):
                break
    return cache


def _answers_to_fixed_inputs(extractor: FeatureExtractor) -> np.ndarray:
    noise = torch.rand(PROBES, *extractor.shape, generator=torch.Generator().manual_seed(0))
    brightness = torch.linspace(0.25, 1, PROBES).view(-1, *[1] * len(extractor.shape))
    with torch.no_grad():
        return _as_one_array(extractor.network.outputs((noise * brightness).to(extractor.accelerator.device)))


def _holds_outputs_of(cache: FeatureCache, extractor: FeatureExtractor, samples: Samples) -> bool:
    """Returns whether the network gives a few of these samples the outputs that the cache has for them, if any."""
    few = samples[probed_rows(len(samples))]
    if not len(few) or len(cache.missing(few.hashes)):
        return True
    accelerator = extractor.accelerator
    now = _as_one_array(extractor.compute_outputs(to_inputs(few, extractor.shape, accelerator)))
    then = np.concatenate([cache.read(few.hashes, "features"), cache.read(few.hashes, "logits")], axis=1)
    uses_tf32 = accelerator.precision == "float32" and accelerator.device.type != "cpu"
    return agrees(now, then, then.std(), "tf32" if uses_tf32 else accelerator.precision)


def _as_one_array(outputs: Outputs) -> np.ndarray:
    return torch.cat([outputs.features, outputs.logits], dim=1).cpu().numpy()
