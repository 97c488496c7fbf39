"""All that `oodbench.fit` has made of a detector, a model and their data. It scores a user's batches."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch

from oodbench.contract.backbone import Backbone
from oodbench.data.scales import Scale, require_scale
from oodbench.engine.fitted import Fitted as FittedDetector
from oodbench.engine.inference import Scored
from oodbench.errors import InputError
from oodbench.in_memory.user_data import UserBatch
from oodbench.protocol.schema import Input
from oodbench.stats.thresholds.rules import PartScores

MODEL = "model"  # the name of the backbone that the user gave


@dataclass(frozen=True)
class Calibration:
    """The scores that may set a threshold, or else why there are none."""

    good: PartScores | None = None  # with the column IS_RIGHT, if a classifier's labels are known
    heat: list[float] | None = None  # as in a bundle's record
    hashes: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    obstacle: str = ""


class Unpacked(NamedTuple):
    """The files of a fit that was loaded. They are written again as they are."""

    directory: TemporaryDirectory[str]
    fields: Mapping[str, Any]  # of its `StoredFitRecord`
    plugins: Sequence[str | Path]


@dataclass(frozen=True)
class UserFit:
    """A fitted detector, with what its threshold and its files need to know of the data."""

    name: str
    fitted: FittedDetector
    backbones: Sequence[Backbone] | Unpacked  # one for each of its feature extractors, or the files that hold them
    spec: Input  # what a bundle of it takes
    scale: Scale | None  # of the training images
    classes: Sequence[str]  # a name for each logit. Empty unless the model is a classifier
    trained_on: int
    learnt_from: np.ndarray  # the hashes of all the samples that the detector has read
    probes: np.ndarray | None = None  # a few inputs. They are never written to a file

    def score(self, batch: UserBatch, first: int = 0) -> Scored:
        """Scores a batch, or raises an error if it is unlike the training data. `first` numbers its samples."""
        shape = self.fitted.batch_builder.shape
        if batch.arrays.shape[1:] != shape:
            raise InputError(f"it was fitted on batches of shape {('N', *shape)}, and this has {batch.arrays.shape}.")
        if self.scale and len(batch):
            require_scale(self.scale, batch.arrays, batch.were_uint8, "this batch")
        with torch.inference_mode(False):  # some detectors take gradients
            scored = self.fitted.score(batch.as_samples("scored", first))
        if scored.error:
            raise scored.error
        return scored
