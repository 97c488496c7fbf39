"""pytorch-ood's detectors that read logits."""

from typing import Any

import torch
from torch import Tensor

import oodbench
from oodbench_pytorch_ood.adapter import Adapter


class _Logits(Adapter):
    needs = {"logits"}

    def arguments(self) -> dict[str, Any]:
        return {"model": None}

    def evidence(self, batch: oodbench.Batch) -> Tensor:
        return batch.logits

    def teach(self, inner: Any, evidence: Tensor, labels: Tensor) -> None:
        inner.fit_logits(evidence, labels)

    def score(self, batch: oodbench.Batch) -> Tensor:
        return self.inner.predict_logits(batch.logits.clone())


class EnergyBased(_Logits):
    """Minus the log-sum-exp of the logits."""


class Entropy(_Logits):
    """The entropy of the softmax."""


class GEN(_Logits):
    """Generalised entropy."""


class KLMatching(_Logits):
    """The least divergence from a class's typical softmax."""

    learns = True


class MaxLogit(_Logits):
    """Minus the largest logit."""


class MaxSoftmax(_Logits):
    """Minus the largest probability."""


class OpenMax(_Logits):
    """The probability of an unknown class, from Weibull tails."""

    learns = True
    works_in_numpy = True

    def least_samples(self) -> int:
        """Each class must fill the tail that its Weibull distribution is fitted to."""
        return self.options.get("tailsize", 25) * len(self.labels.unique())

    def score(self, batch: oodbench.Batch) -> Tensor:
        """Adds a row for each class, as OpenMax measures distances only to classes that the batch predicts."""
        every_class = torch.eye(batch.logits.shape[1], device=batch.logits.device)
        return self.inner.predict_logits(torch.cat([batch.logits, every_class]))[: len(batch)]


class TemperatureScaling(_Logits):
    """MaxSoftmax at a temperature fitted on the holdout."""

    learns = True

    def split(self, data: oodbench.FitData) -> oodbench.Split:
        if not len(data.holdout):
            raise oodbench.Skip("it fits its temperature on the holdout, and data.holdout is 0")
        return data.holdout
