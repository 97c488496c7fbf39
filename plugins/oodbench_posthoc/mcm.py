"""Maximum concept matching, for classifiers whose head holds an embedding of each class."""

import functools
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

import oodbench
from oodbench import precise, scoring


@dataclass
class Mcm(oodbench.Detector):
    """Minus the largest softmax of cos(features, class embedding) / `temperature`.

    The temperature divides cosine similarities, and not the logits, which CLIP has multiplied by about 100.
    """

    temperature: float = scoring(1.0)

    needs = {"features", "head"}
    citation = (
        "Ming et al., Delving into Out-of-Distribution Detection with Vision-Language Representations, NeurIPS 2022"
    )

    def __post_init__(self) -> None:
        self.require_positive("temperature")

    @functools.cached_property
    def concepts(self) -> Tensor:
        """Each class's embedding, of length 1."""
        return functional.normalize(precise(self.context.head.weight, move=True))

    def score(self, batch: oodbench.Batch) -> Tensor:
        similarities = functional.normalize(precise(batch.features, move=True)) @ self.concepts.T
        return -(similarities / self.temperature).softmax(1).amax(1)
