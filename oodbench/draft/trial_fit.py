"""Fits one drafted row on a few images, so that it can be timed. What it learns from them does not matter."""

import copy
import dataclasses
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodbench.data.decoding import in_memory
from oodbench.data.folds.fold import Fold
from oodbench.data.sample_store import decode_sample
from oodbench.data.samples import Samples
from oodbench.draft.starters import Starters, as_in_protocol
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.protocol.loading import load
from oodbench.protocol.schema import Input
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import Experiment, data_folder, sources_of

PIXELS = 25 * 224 * 224  # in all the images together: enough patches to fill a bank
IMAGES = (4, 100)  # the least and the most


def trial_fit(starters: Starters, row: str, inputs: Input, files: Sequence[Path], registry: Registry) -> Fitted:
    """Returns the row fitted on the CPU on the first of these images, with no cache behind it."""
    experiment = _experiment(starters, row, inputs, registry)
    (planned,) = experiment.rows
    samples = _samples(files, inputs)
    fold = Fold.of("", samples, outliers=samples[:1])
    backbones = experiment.backbones
    for name in planned.backbones:
        backbones.fetch(name)
    replicas = backbones.replicas(planned.backbones, planned.detector, seed=0)
    extractors = [backbones.extractor(replica, fold) for replica in replicas]
    detector = copy.deepcopy(planned.detector)
    blank = Fitted.set_up(detector, extractors, fold.problem(inputs.tile_shape), 0, experiment.accelerator)
    for extractor in extractors:
        extractor.share_passes(blank.batch_builder.layers_of(extractor), outputs=False)
    with tempfile.TemporaryDirectory() as checkpoints:
        task = FitTask(fold, Path(checkpoints, "row"), row)
        fitted = blank.fit(task).variant(detector, task)
    return dataclasses.replace(fitted, batch_builder=fitted.batch_builder.without_cache())


def _experiment(starters: Starters, row: str, inputs: Input, registry: Registry) -> Experiment:
    content = {
        "version": 1,
        "input": inputs.model_dump(mode="json", exclude_defaults=True),
        "data": {"table": {"path": ".", "good": "good"}},  # it is never read
        "backbones": {name: as_in_protocol(entry) for name, entry in starters.backbones.items()},
        "detectors": [as_in_protocol(starters.entry_of(row))],
    }
    sources = sources_of(registry, data_folder(), offline=False)
    return Experiment(load(content, {}).protocol, registry, sources, Accelerator("cpu", "float32"))


def _samples(files: Sequence[Path], inputs: Input) -> Samples:
    """Returns the first images, each as a part of its own. Where there are tiles, each is shrunk to one."""
    sides = inputs.tile_shape[1:]
    spec = inputs.model_copy(update={"size": sides, "tile": None})
    count = np.clip(math.ceil(PIXELS / math.prod(sides)), *IMAGES)
    arrays = np.stack([decode_sample(file, spec) for file in files[:count]])
    samples = in_memory(arrays, [file.name for file in files[:count]])
    return dataclasses.replace(samples, classes=("good",), groups=np.arange(len(arrays)))
