"""The steps of `oodbench.fit` once its arguments are checked: read the data, make a fold, and fit."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.backbone import Backbone
from oodbench.contract.detector import Detector
from oodbench.contract.members import all_access, all_needs
from oodbench.data.folds.fold import Fold
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.building import build_network
from oodbench.engine.backbones.expectations import check_expectations, require_normalisation
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.needs import NEEDS, needs_backbone
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.errors import InputError, Skip
from oodbench.in_memory.spool import Spool
from oodbench.in_memory.user_data import UNLABELLED, UserBatch


@dataclass(frozen=True)
class FitJob:
    """A detector and a model that wait for their data. The detector is fitted in place."""

    detector: Detector
    backbone: Backbone | None
    accelerator: Accelerator
    seed: int

    def on_data(self, data: Mapping[str, Iterator[UserBatch]], holdout_share: float) -> Fitted:
        """Fits on the batches of the roles that there are: `train`, `holdout` and `outliers`."""
        first_batches = {}
        for role, batches in data.items():
            first = next(batches, None)
            if first is None:
                raise InputError(f"the {role} data is empty.")
            first_batches[role] = first
        shape = next(iter(first_batches.values())).arrays.shape[1:]
        if self.backbone and any(first.were_uint8 for first in first_batches.values()):
            require_normalisation(self.backbone, shape)
        from_the_start = {role: itertools.chain([first], data[role]) for role, first in first_batches.items()}
        return self._run(shape, from_the_start, holdout_share)

    def without_data(self, shape: tuple[int, ...]) -> Fitted:
        """Sets up a detector that learns nothing, for samples of this shape."""
        return self._run(shape, {}, holdout_share=0)

    @torch.inference_mode(False)
    def _run(self, shape: tuple[int, ...], data: Mapping[str, Iterable[UserBatch]], holdout_share: float) -> Fitted:
        spool = Spool(shape)
        extractors = self._extractors(shape, spool.folder)
        batch_builder = BatchBuilder(self.accelerator, shape, all_needs(self.detector), self.seed, extractors)
        train, holdout, outliers = (
            spool.read(data.get(role, []), role, batch_builder) for role in ("train", "holdout", "outliers")
        )
        train, holdout = _with_classes(train, holdout)
        given_holdout = holdout if "holdout" in data else None
        fold = Fold.of("", train, holdout=given_holdout, outliers=outliers, share=holdout_share, seed=self.seed)
        if extractors:
            self._check_model(extractors[0], len(fold.classes), spool.examples)

        task = FitTask(fold, spool.folder / "checkpoints", type(self.detector).__name__)
        fitted = self._fit(task, shape, extractors)
        notes: list[str] = []
        for extractor in extractors:
            notes += [*extractor.network.notes, *extractor.network.found.notes]
        return dataclasses.replace(
            fitted,
            batch_builder=fitted.batch_builder.without_cache(),  # what is scored from now on is not kept
            notes=notes + fitted.notes,
            scale=spool.scale,
        )

    def _extractors(self, shape: tuple[int, ...], folder: Path) -> list[FeatureExtractor]:
        """Returns the model, with a cache in this folder, if the detector reads it."""
        backbone = self.backbone
        needs = all_needs(self.detector)
        if backbone is None or not needs_backbone(needs):
            return []
        if backbone.trains():
            raise InputError("the backbone has no weights. `oodbench.run` trains one; `fit` takes a trained model.")
        if not backbone.has_head() and any(NEEDS[need].classifier for need in needs):
            raise InputError("this detector needs a classifier, and the backbone gives only features.")
        if backbone.weights and backbone.has_head() and not backbone.classes:
            raise InputError("a backbone with `weights` needs `classes`, since its network is built before any label.")
        network = build_network(backbone, shape, 0, self.seed)
        return [FeatureExtractor("model", network, shape, self.accelerator, FeatureCache(folder / "features"))]

    def _check_model(self, extractor: FeatureExtractor, class_count: int, examples: UserBatch | None) -> None:
        """Refuses a model that lacks a logit for some label, or that expects its images on another scale."""
        matches_labels_to_logits = "labels" in all_access(self.detector) and "logits" in all_needs(self.detector)
        if matches_labels_to_logits and class_count > extractor.logit_count:
            last_logit = extractor.logit_count - 1
            raise InputError(f"a label is {class_count - 1}, and the model's logits are 0 to {last_logit}.")
        if self.backbone and examples is not None:
            pixels = torch.from_numpy(examples.arrays)
            check_expectations(extractor, self.backbone, pixels, examples.labels, class_count)

    def _fit(self, task: FitTask, shape: tuple[int, ...], extractors: Sequence[FeatureExtractor]) -> Fitted:
        try:
            if "outliers" in all_access(self.detector) and not len(task.fold.outliers):
                raise Skip("it learns from outliers, and none are given")
            blank = Fitted.set_up(self.detector, extractors, task.fold.problem(shape), self.seed, self.accelerator)
            return blank.fit(task).variant(self.detector, task)
        except Skip as reason:
            arguments = "A protocol's data.train, data.holdout and data.outliers are `data`, `holdout` and `outliers`."
            raise InputError(f"{task.title} cannot be fitted: {reason}. {arguments}") from reason


def _with_classes(*roles: Samples) -> list[Samples]:
    """Names the classes. A label is the index of its class's logit, so they are all numbers up to the largest label."""
    labels = np.concatenate([samples.labels for samples in roles])
    if UNLABELLED in labels:  # then the other labels were no classes either
        return [dataclasses.replace(samples, labels=np.zeros_like(samples.labels), classes=("0",)) for samples in roles]
    classes = tuple(map(str, range(labels.max(initial=0) + 1)))
    return [dataclasses.replace(samples, classes=classes) for samples in roles]


@dataclass
class FittedOnFirstCall:
    """Stands for a detector that was given no data, and so learns the shape of its inputs from the first batch."""

    job: FitJob
    fitted: Fitted | None = None

    @property
    def notes(self) -> list[str]:
        return self.fitted.notes if self.fitted else []

    def __call__(self, inputs: Tensor | np.ndarray) -> Tensor:
        if self.fitted is None:
            self.fitted = self.job.without_data(tuple(inputs.shape[1:]))
        return self.fitted(torch.as_tensor(inputs))
