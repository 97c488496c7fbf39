"""`oodbench.fit`: one detector on a user's model and tensors, with no protocol."""

import copy
import dataclasses
import itertools
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from oodbench.contract.backbone import Backbone
from oodbench.contract.detector import Detector
from oodbench.contract.members import all_access, all_needs, with_descendants
from oodbench.data.folds.splits import Fold, hold_out
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.building import build_network
from oodbench.engine.backbones.expectations import check_expectations, require_normalisation
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.needs import NEEDS, declaration_problem, needs_backbone
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.errors import InputError, Skip
from oodbench.in_memory.loaders import UNLABELLED, Inputs, Spool, batches_of
from oodbench.protocol.members import with_members_built
from oodbench.protocol.schema import Input
from oodbench.protocol.validation import build, first_problem
from oodbench.registry import Registry


def fit(
    detector: str | Detector,
    model: nn.Module | Backbone | None = None,
    data: Any = None,
    *,
    holdout: Any = None,
    outliers: Any = None,
    input: Mapping[str, Any] | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    **params: Any,
) -> Callable[[Tensor], Tensor]:
    """Fit a detector, given by name or as an instance, and return its `Fitted`: call that with a batch for its scores.

    `data` is a DataLoader, a Dataset, a tensor, a pair of inputs and labels, or a path. The model gets tensors as they
    are, so normalise those that you score as you did these. Files become pixels in [0, 1], by a protocol's `input`.
    `holdout` is more such data, or a share of `data`. `params` are the detector's. The model is copied, and runs on
    its own device unless `device` names one. Without `data`, the detector is set up when it is first called.
    """
    prototype = _detector(detector, params)
    backbone = ModuleBackbone(module=model) if isinstance(model, nn.Module) else model
    if needs_backbone(all_needs(prototype)) and not isinstance(backbone, Backbone):
        raise InputError(f"the second argument must be a model for this detector, not a {type(model).__name__}.")
    if device is None and isinstance(backbone, ModuleBackbone):
        device = next((str(parameter.device) for parameter in backbone.module.parameters()), None)
    job = _Job(prototype, backbone, Accelerator(device, "float32", batch_size), seed)
    share = holdout if isinstance(holdout, int | float) else 0
    if not 0 <= share < 1:
        raise InputError(f"holdout is a share between 0 and 1, or data, not {holdout}.")
    spec = _input(input) if input else None
    given = {"train": data, "holdout": None if isinstance(holdout, int | float) else holdout, "outliers": outliers}
    needs_labels = "labels" in all_access(prototype)
    sources = {
        role: batches_of(source, role, spec, needs_labels) for role, source in given.items() if source is not None
    }
    return job.run(sources, share) if sources else _OnFirstCall(job)


def _input(keys: Mapping[str, Any]) -> Input:
    try:
        return Input(**keys)
    except ValidationError as error:
        raise InputError(first_problem(error, Input, "input")) from error


def _detector(detector: str | Detector, params: Mapping[str, Any]) -> Detector:
    base = detector if isinstance(detector, Detector) else None
    registry = Registry()
    cls = type(base) if base else registry.load("detectors", str(detector))
    built = copy.deepcopy(base) if base and not params else build(cls, params, "fit", Path(), base)
    built = with_members_built(built, "fit", registry, Path())
    for one in with_descendants(built):
        if problem := declaration_problem(type(one)):
            raise InputError(problem)
    return built


@dataclasses.dataclass
class _Job:
    detector: Detector
    backbone: Backbone | None
    accelerator: Accelerator
    seed: int

    @torch.inference_mode(False)
    def run(self, sources: Mapping[str, Iterable[Inputs]], share: float = 0, shape: tuple[int, ...] = ()) -> Fitted:
        """The backbone's outputs go to a temporary folder, which lasts as long as the detector reads from it."""
        spool = Spool(Path(tempfile.mkdtemp(prefix="oodbench-")))
        weakref.finalize(spool, shutil.rmtree, spool.folder, ignore_errors=True)
        streams: dict[str, Iterable[Inputs]] = {}
        for role, source in sources.items():
            batches = iter(source)
            if (first := next(batches, None)) is None:
                raise InputError(f"the {role} data is empty.")
            shape = shape or first.arrays.shape[1:]
            streams[role] = itertools.chain([first], batches)
            if self.backbone and first.were_uint8:
                require_normalisation(self.backbone, shape)
        extractors = self._extractors(shape, spool.folder)
        batch_builder = BatchBuilder(self.accelerator, shape, all_needs(self.detector), self.seed, extractors)
        read = {role: spool.read(stream, role, batch_builder) for role, stream in streams.items()}
        fold = _fold(read, spool.read([], "", batch_builder), share, self.seed)
        if (
            "labels" in all_access(self.detector)
            and "logits" in all_needs(self.detector)
            and len(fold.classes) > extractors[0].logit_count
        ):
            raise InputError(
                f"a label is {fold.classes[-1]}, and the model's logits are 0 to {extractors[0].logit_count - 1}."
            )
        if extractors and self.backbone and spool.examples:
            pixels = torch.from_numpy(spool.examples.arrays)
            check_expectations(extractors[0], self.backbone, pixels, spool.examples.labels, len(fold.classes))
        task = FitTask(fold, spool.folder / "checkpoints", type(self.detector).__name__)
        try:
            if "outliers" in all_access(self.detector) and not len(fold.outliers):
                raise Skip("it learns from outliers, and none are given")
            blank = Fitted.set_up(self.detector, extractors, fold.problem(shape), self.seed, self.accelerator)
            fitted = blank.fit(task).variant(self.detector, task)
        except Skip as reason:
            arguments = "A protocol's data.train, data.holdout and data.outliers are `data`, `holdout` and `outliers`."
            raise InputError(f"{task.title} cannot be fitted: {reason}. {arguments}") from reason
        notes = [
            note for extractor in extractors for note in (*extractor.network.notes, *extractor.network.found.notes)
        ]
        batch_builder = fitted.batch_builder.without_cache()  # what is scored from now on is not kept
        return dataclasses.replace(
            fitted, batch_builder=batch_builder, notes=[*notes, *fitted.notes], scale=spool.scale
        )

    def _extractors(self, shape: tuple[int, ...], folder: Path) -> list[FeatureExtractor]:
        backbone = self.backbone
        if backbone is None or not needs_backbone(all_needs(self.detector)):
            return []
        if backbone.trains():
            raise InputError("the backbone has no weights. `oodbench.run` trains one; `fit` takes a trained model.")
        if not backbone.has_head() and any(NEEDS[need].classifier for need in all_needs(self.detector)):
            raise InputError("this detector needs a classifier, and the backbone gives only features.")
        if backbone.weights and backbone.has_head() and not backbone.classes:
            raise InputError("a backbone with `weights` needs `classes`, since its network is built before any label.")
        network = build_network(backbone, shape, 0, self.seed)
        return [FeatureExtractor("model", network, shape, self.accelerator, FeatureCache(folder / "features"))]


def _fold(read: Mapping[str, Samples], empty: Samples, share: float, seed: int) -> Fold:
    """A label is the index of its class's logit, so the classes are all numbers up to the largest label."""
    train, holdout = read.get("train", empty), read.get("holdout", empty)
    if UNLABELLED in train.labels or UNLABELLED in holdout.labels:  # then the others were no classes either
        train = dataclasses.replace(train, labels=np.zeros_like(train.labels))
        holdout = dataclasses.replace(holdout, labels=np.zeros_like(holdout.labels))
    largest = max(train.labels.max(initial=0), holdout.labels.max(initial=0))
    classes = tuple(map(str, range(largest + 1)))
    train, holdout = (dataclasses.replace(samples, classes=classes) for samples in (train, holdout))
    if share:
        train, holdout = hold_out(train, share, seed)
    return Fold("", train, holdout, *hold_out(read.get("outliers", empty), share, seed), {})


@dataclasses.dataclass
class _OnFirstCall:
    """Stands for a detector that was given no data, and so learns the shape of its inputs from the first batch."""

    job: _Job
    fitted: Fitted | None = None

    @property
    def notes(self) -> list[str]:
        return self.fitted.notes if self.fitted else []

    def __call__(self, inputs: Tensor | np.ndarray) -> Tensor:
        self.fitted = self.fitted or self.job.run({}, shape=tuple(inputs.shape[1:]))
        return self.fitted(torch.as_tensor(inputs))
