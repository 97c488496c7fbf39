"""A detector on the easy problem: fits it, and scores with it, by the same code as a run."""

import copy
import dataclasses
import functools
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
from torch import Tensor

from oodbench.contract.detector import Detector
from oodbench.contract.members import all_needs, most_replicas, with_backbones, with_descendants
from oodbench.data.samples import Samples
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.extractor import FeatureExtractor
from oodbench.engine.backbones.feature_cache import FeatureCache
from oodbench.engine.batches.needs import needs_backbone
from oodbench.engine.fitted import FitTask, Fitted
from oodbench.engine.state import Unstorable
from oodbench.errors import Skip
from oodbench.set_names import ID_SET
from oodbench.testing.problem import SHAPES, easy_fold, easy_network

MORE_SAMPLES = 600  # for a detector that skips the usual training set


class DetectorUnderTest:
    """One detector on one variant of the easy problem.

    Attributes:
        prototype: The detector as it was given. Each fit works on a copy.
        kind: A key of `problem.SHAPES`.
        exposed: Whether the classifier was also trained on odd samples.
        fitted: The first fit, once `fit` has run.
        lent: The weights of `context.model` and `context.head` before that fit.
    """

    def __init__(self, prototype: Detector, folder: Path, kind: str, exposed: bool = True) -> None:
        self.prototype = prototype
        self.folder = folder
        self.kind = kind
        self.exposed = exposed
        self.accelerator = Accelerator("cpu")
        self.fold = easy_fold(kind)
        self.test = self.fold.tests[ID_SET]

    @functools.cached_property
    def extractors(self) -> list[FeatureExtractor]:
        """The backbones. One network stands in for every replica, and for each backbone that a member names."""
        if not needs_backbone(all_needs(self.prototype)):
            return []
        network = copy.deepcopy(easy_network(self.kind, self.exposed))
        cache = FeatureCache(self.folder / "features")
        named = [name for _, names in with_backbones(self.prototype, ()) for name in names]
        extractors = []
        for name in dict.fromkeys(named or ["backbone"]):
            extractor = FeatureExtractor(name, network, SHAPES[self.kind], self.accelerator, cache)
            extractors += [extractor] * most_replicas(self.prototype)
        return extractors

    def set_up(self, prototype: Detector | None = None) -> Fitted:
        """Returns a copy of the detector that is set up, and not yet fitted."""
        detector = copy.deepcopy(prototype or self.prototype)
        return Fitted.set_up(detector, self.extractors, self.fold.problem(SHAPES[self.kind]), 0, self.accelerator)

    def task(self) -> FitTask:
        return FitTask(self.fold, self.folder / uuid.uuid4().hex, "check")

    def fit(self) -> None:
        """Makes `fitted`, and stores the fit as a run would."""
        try:
            fitted = self._first_fit()
        except Skip:
            self.fold = easy_fold(self.kind, MORE_SAMPLES)
            fitted = self._first_fit()
        with suppress(Unstorable):  # the check "save and load" reports it
            fitted.save(self.folder / "fit")
        self.fitted = fitted.variant(self.prototype, self.task())

    def _first_fit(self) -> Fitted:
        blank = self.set_up()
        self.lent = lent_weights(blank)
        return blank.fit(self.task())

    def fresh(self) -> Fitted:
        """Returns a fitted detector that has scored nothing yet, as a later run would get it."""
        fitted = self.set_up().load(self.folder / "fit") or self.set_up().fit(self.task())
        return fitted.variant(self.prototype, self.task())

    @functools.cached_property
    def first_scores(self) -> np.ndarray:
        """The scores of the test samples, which every other way of scoring them must give again."""
        return self.scores(self.fitted)

    def scores(self, fitted: Fitted, samples: Samples | None = None, batch_size: int | None = None) -> np.ndarray:
        """Returns the scores of these samples, by default the test samples."""
        builder = dataclasses.replace(fitted.batch_builder, accelerator=Accelerator("cpu", batch_size=batch_size))
        samples = self.test.samples if samples is None else samples
        return dataclasses.replace(fitted, batch_builder=builder).score(samples, "check").scores


def lent_weights(fitted: Fitted) -> dict[tuple[int, str], Tensor]:
    """Returns copies of the frozen weights in the contexts of a detector and its members, by its number and name."""
    weights = {}
    for number, detector in enumerate(with_descendants(fitted.detector)):
        frozen = {name: module for name, module in detector.context.modules.items() if name != "encoder"}
        for name, module in frozen.items():
            for key, tensor in module.state_dict().items():
                weights[number, f"{name}'s {key}"] = tensor.clone()
    return weights
