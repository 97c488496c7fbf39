"""The steps of `oodbench.fit` once its arguments are checked: read the data, make a fold, and fit."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from oodbench.contract.backbone import Backbone
from oodbench.contract.members import all_access, all_needs
from oodbench.data.folds.fold import Fold
from oodbench.data.labels.words import means_bad
from oodbench.data.samples import Samples
from oodbench.data.scales import Scale
from oodbench.data.sources.tables import normalise
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.building import build_network
from oodbench.engine.backbones.expectations import check_expectations, require_normalisation
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.engine.backbones.modules import ModuleBackbone
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.batches.needs import NEEDS
from oodbench.engine.fitted import FitTask
from oodbench.engine.fitted import Fitted as FittedDetector
from oodbench.errors import InputError, Skip
from oodbench.in_memory.class_labels import UNLABELLED
from oodbench.in_memory.holdout import calibration_of_fold, protocol_like
from oodbench.in_memory.models import taking_tokens
from oodbench.in_memory.spool import Spool
from oodbench.in_memory.user_data import Reader, UserBatch
from oodbench.in_memory.user_fit import MODEL, Calibration, UserFit
from oodbench.protocol.schema import Input
from oodbench.runs.experiment.rows import Row
from oodbench.runs.final.threshold_samples import Exposure, with_reserve


@dataclass(frozen=True)
class FitJob:
    """A detector and its backbones that wait for their data. The detector is fitted in place."""

    row: Row
    backbones: Mapping[str, Backbone]
    reader: Reader
    accelerator: Accelerator
    class_names: Sequence[str]  # as the user gave them

    @property
    def seed(self) -> int:
        return self.row.seeds[0]

    def on_data(self, data: Mapping[str, Iterator[UserBatch]], holdout_share: float) -> tuple[UserFit, Calibration]:
        """Fits on the batches of the roles that there are: `train`, `holdout` and `outliers`."""
        first_batches = {}
        for role, batches in data.items():
            first = next(batches, None)
            if first is None:
                raise InputError(f"the {role} data is empty.")
            first_batches[role] = first
        example = next(iter(first_batches.values()))
        if MODEL in self.backbones and any(first.were_uint8 for first in first_batches.values()):
            require_normalisation(self.backbones[MODEL], example.arrays.shape[1:])
        from_the_start = {role: itertools.chain([first], data[role]) for role, first in first_batches.items()}
        return self._run(example, from_the_start, holdout_share)

    def without_data(self, example: UserBatch) -> UserFit:
        """Sets up a detector that learns nothing, for samples like these."""
        fit, _ = self._run(example, {}, holdout_share=0)
        return fit

    @torch.inference_mode(False)
    def _run(
        self, example: UserBatch, data: Mapping[str, Iterable[UserBatch]], holdout_share: float
    ) -> tuple[UserFit, Calibration]:
        shape = example.arrays.shape[1:]
        spool = Spool(shape)
        backbones = {name: self._ready(backbone, example) for name, backbone in self.backbones.items()}
        extractors = [self._extractor(name, backbone, shape, spool.folder) for name, backbone in backbones.items()]
        classes = self._classes(extractors)
        fold = self._read(data, holdout_share, spool, extractors)
        if MODEL in backbones:
            self._check_model(extractors[0], backbones[MODEL], len(fold.classes), spool.examples)
        elif backbones:
            self._check_good_images(spool.scale)

        exposure = Exposure.of(self.row, backbones, protocol_like("holdout" in data), fold)
        if exposure.is_new(fold).any():
            fold = with_reserve(fold, exposure.protocol)
        fitted = self._fit(fold, spool, extractors)
        read = [fold.train, fold.outliers, *([fold.readable_holdout] if fitted.used_holdout else [])]
        fit = UserFit(
            name=self.row.name,
            fitted=fitted.predicting() if classes else fitted,
            backbones=[_with_own_copy(backbones[one.name], one) for one in extractors],
            spec=self._spec(example, spool.scale),
            scale=spool.scale,
            classes=classes,
            trained_on=len(fold.train),
            learnt_from=np.concatenate([samples.hashes for samples in read]),
            probes=spool.probes,
        )
        exposure = dataclasses.replace(exposure, read_holdout=fitted.used_holdout)
        calibration = calibration_of_fold(fit, fold, exposure, self.reader)
        uncached = dataclasses.replace(fit.fitted, batch_builder=fit.fitted.batch_builder.without_cache())
        return dataclasses.replace(fit, fitted=uncached), calibration

    def _ready(self, backbone: Backbone, example: UserBatch) -> Backbone:
        """Returns the backbone for this data. Refuses one that cannot serve the detector."""
        if backbone.trains() or backbone.standardises():
            raise InputError("the backbone has no weights. `oodbench.run` trains one; `fit` takes a trained model.")
        needs_classifier = any(NEEDS[need].classifier for need in all_needs(self.row.detector))
        if MODEL in self.backbones and needs_classifier and not backbone.has_head():
            raise InputError("this detector needs a classifier, and the backbone gives only features.")
        if backbone.weights and backbone.has_head() and not backbone.classes:
            raise InputError("a backbone with `weights` needs `classes`, since its network is built before any label.")
        if example.form == "tokens":
            return taking_tokens(backbone)
        return backbone.for_classes(self.class_names or self.reader.classes)

    def _extractor(self, name: str, backbone: Backbone, shape: tuple[int, ...], folder: Path) -> FeatureExtractor:
        """Returns the backbone's network, with a cache in this folder."""
        class_count = 0 if name == MODEL else 1  # a model's own is unknown, and good parts are of one class
        network = build_network(backbone, shape, class_count, self.seed)
        return FeatureExtractor(name, network, shape, self.accelerator, FeatureCache(folder / "features" / name))

    def _classes(self, extractors: Sequence[FeatureExtractor]) -> tuple[str, ...]:
        """Returns a name for each of the model's logits: as given, from the model or the data, or else its number."""
        count = extractors[0].logit_count if MODEL in self.backbones else 0
        if self.class_names and len(self.class_names) != count:
            raise InputError(f"class_names has {len(self.class_names)} names, for {count} logits.")
        names = self.class_names or self.reader.classes
        return tuple(map(str, names if len(names) == count else range(count)))

    def _read(
        self, data: Mapping[str, Iterable[UserBatch]], share: float, spool: Spool, extractors: list[FeatureExtractor]
    ) -> Fold:
        needs = all_needs(self.row.detector)
        batch_builder = BatchBuilder(self.accelerator, spool.shape, needs, self.seed, extractors)
        train, holdout, outliers = (
            spool.read(data.get(role, []), role, batch_builder) for role in ("train", "holdout", "outliers")
        )
        train, holdout = _with_classes(train, holdout)
        given_holdout = holdout if "holdout" in data else None
        return Fold.of("", train, holdout=given_holdout, outliers=outliers, share=share, seed=self.seed)

    def _check_model(
        self, extractor: FeatureExtractor, backbone: Backbone, class_count: int, examples: UserBatch | None
    ) -> None:
        """Refuses a model that lacks a logit for some label, or that expects its images on another scale."""
        detector = self.row.detector
        matches_labels_to_logits = "labels" in all_access(detector) and "logits" in all_needs(detector)
        if matches_labels_to_logits and class_count > extractor.logit_count:
            last_logit = extractor.logit_count - 1
            raise InputError(f"a label is {class_count - 1}, and the model's logits are 0 to {last_logit}.")
        if examples is not None:
            check_expectations(extractor, backbone, torch.from_numpy(examples.arrays), examples.labels, class_count)

    def _check_good_images(self, scale: Scale | None) -> None:
        """Refuses data that a detector on its own backbones would misread."""
        if scale not in (None, Scale.PIXELS):
            raise InputError(
                f"{self.row.name} normalises images for its own backbones, and these are {scale.value}. Give files, "
                "uint8 images or pixels in [0, 1]."
            )
        bad = [name for name in self.reader.classes if means_bad(normalise(name))]
        if bad:
            raise InputError(f"the data has the class '{bad[0]}'. Give only good parts, and bad ones as `outliers`.")

    def _fit(self, fold: Fold, spool: Spool, extractors: Sequence[FeatureExtractor]) -> FittedDetector:
        detector = self.row.detector
        task = FitTask(fold, spool.folder / "checkpoints", type(detector).__name__)
        try:
            if "outliers" in all_access(detector) and not len(fold.outliers):
                raise Skip("it learns from outliers, and none are given")
            blank = FittedDetector.set_up(detector, extractors, fold.problem(spool.shape), self.seed, self.accelerator)
            fitted = blank.fit(task).variant(detector, task)
        except Skip as reason:
            arguments = "A protocol's data.train, data.holdout and data.outliers are `data`, `holdout` and `outliers`."
            raise InputError(f"{task.title} cannot be fitted: {reason}. {arguments}") from reason
        notes: list[str] = []
        for extractor in extractors:
            notes += [*extractor.network.notes, *extractor.network.found.notes]
        return dataclasses.replace(fitted, notes=notes + fitted.notes)

    def _spec(self, example: UserBatch, scale: Scale | None) -> Input:
        """Returns what a bundle takes: pictures or sentences if the fit has decoded those, and otherwise tensors."""
        if example.form == "decoded" and self.reader.spec:
            return self.reader.spec.model_copy(update={"tile": None})  # the fit has seen whole images
        params = {"shape": example.arrays.shape[1:], "scale": scale and scale.name, "tokens": example.form == "tokens"}
        return Input(kind="tensor", params=params)


def _with_classes(*roles: Samples) -> list[Samples]:
    """Names the classes. A label is the index of its class's logit, so they are all numbers up to the largest label."""
    labels = np.concatenate([samples.labels for samples in roles])
    if UNLABELLED in labels:  # then the other labels were no classes either
        return [dataclasses.replace(samples, labels=np.zeros_like(samples.labels), classes=("0",)) for samples in roles]
    classes = tuple(map(str, range(labels.max(initial=0) + 1)))
    return [dataclasses.replace(samples, classes=classes) for samples in roles]


def _with_own_copy(backbone: Backbone, extractor: FeatureExtractor) -> Backbone:
    """Returns the backbone without the user's own module, which may be changed later."""
    if isinstance(backbone, ModuleBackbone):
        return dataclasses.replace(backbone, module=extractor.network.module)
    return backbone
