"""Scores that are a function of the logits. Softmax runs in float64, where confident samples do not all tie at 1."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import oodbench
from oodbench import precise, scoring


@dataclass
class Msp(oodbench.Detector):
    """Minus the largest softmax probability."""

    temperature: float = scoring(1.0)

    needs = {"logits"}
    citation = "Hendrycks and Gimpel, A Baseline for Detecting Misclassified and OOD Examples, ICLR 2017"

    def __post_init__(self) -> None:
        self.require_positive("temperature")

    def score(self, batch: oodbench.Batch) -> Tensor:
        return -(precise(batch.logits, move=True) / self.temperature).softmax(1).amax(1)


@dataclass
class TemperatureMsp(oodbench.Detector):
    """MSP at the temperature that gives the holdout's labels the highest likelihood."""

    needs = {"logits"}
    uses = {"labels"}
    citation = "Guo et al., On Calibration of Modern Neural Networks, ICML 2017"

    def fit(self, data: oodbench.FitData) -> None:
        from scipy.optimize import minimize_scalar

        if not len(data.holdout):
            raise oodbench.Skip("it fits its temperature on the holdout, and data.holdout is 0")
        logits = precise(data.holdout.logits.cpu())
        labels = data.holdout.labels.cpu()
        if (logits.argmax(1) == labels).all():  # the likelihood would rise until every probability is 0 or 1
            self.temperature = 1.0
            data.note(f"the temperature is 1, since all {len(labels):,} held-out samples are classified correctly.")
            return
        best = minimize_scalar(
            lambda log: functional.cross_entropy(logits / math.exp(log), labels).item(), bounds=(-2, 4)
        )
        self.temperature = math.exp(best.x)

    def score(self, batch: oodbench.Batch) -> Tensor:
        return -(precise(batch.logits, move=True) / self.temperature).softmax(1).amax(1)


@dataclass
class Energy(oodbench.Detector):
    """−T · log Σ exp(logits / T)."""

    temperature: float = scoring(1.0)

    needs = {"logits"}
    citation = "Liu et al., Energy-based Out-of-distribution Detection, NeurIPS 2020"

    def __post_init__(self) -> None:
        self.require_positive("temperature")

    def score(self, batch: oodbench.Batch) -> Tensor:
        return -self.temperature * (batch.logits / self.temperature).logsumexp(1)


@dataclass
class MaxLogit(oodbench.Detector):
    """Minus the largest logit."""

    needs = {"logits"}
    citation = "Hendrycks et al., Scaling Out-of-Distribution Detection for Real-World Settings, ICML 2022"

    def score(self, batch: oodbench.Batch) -> Tensor:
        return -batch.logits.amax(1)


@dataclass
class Gen(oodbench.Detector):
    """Generalised entropy: Σ (p · (1 − p))^γ over the `top` largest probabilities."""

    gamma: float = scoring(0.1)
    top: int | None = scoring(None)
    floor: float = scoring(1e-7)  # for p and 1 − p, as in pytorch-ood; 0 gives the paper's formula exactly

    needs = {"logits"}
    citation = "Liu et al., GEN: Pushing the Limits of Softmax-Based Out-of-Distribution Detection, CVPR 2023"

    def __post_init__(self) -> None:
        self.require_positive("gamma", "top")

    def score(self, batch: oodbench.Batch) -> Tensor:
        p = precise(batch.logits, move=True).softmax(1).sort(1, descending=True).values[:, : self.top]
        p = p.clamp(self.floor, 1 - self.floor)
        return (p * (1 - p)).pow(self.gamma).sum(1)


@dataclass
class Ensemble(oodbench.Detector):
    """Minus the largest mean probability of several classifiers: `members` trainings of each backbone that is
    trained, and each loaded backbone once."""

    members: int = 5

    needs = {"logits"}
    citation = "Lakshminarayanan et al., Simple and Scalable Predictive Uncertainty Estimation, NeurIPS 2017"

    def __post_init__(self) -> None:
        self.require_positive("members")

    def replicas(self) -> int:
        return self.members

    def setup(self) -> None:
        if len(self.context.feature_counts) < 2:
            raise oodbench.Skip("an ensemble needs a backbone that the protocol trains, or a list of loaded ones")

    def score(self, batch: oodbench.Batch) -> Tensor:
        probabilities = [precise(member.logits, move=True).softmax(1) for member in batch.outputs]
        return -torch.stack(probabilities).mean(0).amax(1)
