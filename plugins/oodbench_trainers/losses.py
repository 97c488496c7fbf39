"""Training methods that change only the loss. The defaults are OpenOOD's for CIFAR-10."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

import oodbench


@dataclass
class LogitNorm(oodbench.Trainer):
    """Cross-entropy of logits that are scaled to the length 1 / `temperature`. Detectors read the raw logits."""

    temperature: float = 0.04

    citation = "Wei et al., Mitigating Neural Network Overconfidence with Logit Normalization, ICML 2022"

    def __post_init__(self) -> None:
        self.require_positive("temperature")

    def loss(self, model: Callable[[Tensor], Tensor], batch: oodbench.TrainingBatch) -> Tensor:
        logits = model(batch.inputs)
        return cross_entropy(logits / (self.temperature * (logits.norm(dim=1, keepdim=True) + 1e-7)), batch.labels)


@dataclass
class OutlierExposure(oodbench.Trainer):
    """Cross-entropy, plus `weight` times that of the outliers against the uniform distribution."""

    weight: float = 0.5
    ratio: int = 2  # outliers in a batch, for each in-distribution sample

    uses = {"outliers"}
    citation = "Hendrycks et al., Deep Anomaly Detection with Outlier Exposure, ICLR 2019"

    def __post_init__(self) -> None:
        self.require_positive("weight", "ratio")

    def outlier_ratio(self) -> int:
        return self.ratio

    def loss(self, model: Callable[[Tensor], Tensor], batch: oodbench.TrainingBatch) -> Tensor:
        logits = model(torch.cat([batch.inputs, batch.outliers]))  # one batch, so that BatchNorm sees both
        inside, outside = logits.split([len(batch.inputs), len(batch.outliers)])
        return cross_entropy(inside, batch.labels) + self.weight * (outside.logsumexp(1) - outside.mean(1)).mean()


@dataclass
class RegMixup(oodbench.Trainer):
    """The mean of cross-entropy and Mixup's loss. Each batch is mixed in one proportion, from Beta(alpha, alpha)."""

    alpha: float = 20

    citation = "Pinto et al., Using Mixup as a Regularizer Can Surprisingly Improve Accuracy and Out-of-Distribution Robustness, NeurIPS 2022"  # noqa: E501

    def __post_init__(self) -> None:
        self.require_positive("alpha")

    def loss(self, model: Callable[[Tensor], Tensor], batch: oodbench.TrainingBatch) -> Tensor:
        inputs = batch.inputs
        labels = batch.labels
        share = float(torch.distributions.Beta(float(self.alpha), float(self.alpha)).sample())
        partners = torch.randperm(len(inputs)).to(inputs.device)
        plain, mixed = model(torch.cat([inputs, share * inputs + (1 - share) * inputs[partners]])).chunk(2)
        mixup = share * cross_entropy(mixed, labels) + (1 - share) * cross_entropy(mixed, labels[partners])
        return (cross_entropy(plain, labels) + mixup) / 2
