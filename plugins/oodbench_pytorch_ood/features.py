"""pytorch-ood's detectors that read pooled features."""

from typing import Any

import torch
from torch import Tensor

import oodbench
from oodbench_posthoc.defaults import AMPLE_K, class_count, default_dimensions, default_k
from oodbench_pytorch_ood.adapter import Adapter, mend_blank_samples, samples_for_covariance

_NNGUIDE_K = 10  # pytorch-ood's default


class _Features(Adapter):
    learns = True
    needs = {"features"}

    def arguments(self) -> dict[str, Any]:
        return {"encoder": None}

    def evidence(self, batch: oodbench.Batch) -> Tensor:
        return batch.features

    def teach(self, inner: Any, evidence: Tensor, labels: Tensor) -> None:
        inner.fit_features(evidence, labels)

    def score(self, batch: oodbench.Batch) -> Tensor:
        return self.inner.predict_features(batch.features.clone())


class _WithHead(_Features):
    needs = {"features", "head"}

    def arguments(self) -> dict[str, Any]:
        return {"encoder": None, "head": self.context.head}

    def weights(self) -> dict[str, Any]:
        head = self.context.head
        return {
            "encoder": None,
            "w": head.weight,
            "b": torch.zeros_like(head.weight[:, 0]) if head.bias is None else head.bias,
        }


class DICE(_WithHead):
    """Energy with the head's least useful weights removed."""

    def arguments(self) -> dict[str, Any]:
        return self.weights() | {"p": 0.7}


class FDBD(_WithHead):
    """The distance to the decision boundaries."""


class GMM(_Features):
    """A Gaussian for each class."""


class KNN(_Features):
    """The distance to the k-th neighbour."""

    works_in_numpy = True

    def suitable_options(self) -> dict[str, Any]:
        k = default_k(len(self.seen), self.context)
        return {"k": k} if k < AMPLE_K else {}


class LTS(_WithHead):
    """Energy with logits scaled by the strongest features."""

    learns = False

    def score(self, batch: oodbench.Batch) -> Tensor:
        return mend_blank_samples(super().score(batch), batch.features, self.context.head)


class Mahalanobis(_Features):
    """The distance to the nearest class."""

    def least_samples(self) -> int:
        return samples_for_covariance(self.labels, self.seen.shape[1])


class NCI(_WithHead):
    """The angle to the predicted class, after neural collapse."""


class NNGuide(_WithHead):
    """Energy guided by nearest neighbours."""

    def suitable_options(self) -> dict[str, Any]:
        k = 2 * default_k(len(self.seen), self.context)
        return {"k": min(k, len(self.seen))} if k < _NNGUIDE_K else {}


class PNML(_WithHead):
    """The regret of the predictive normalised maximum likelihood."""

    least_per_class = 5


class RMD(Mahalanobis):
    """Relative Mahalanobis distance."""


class SHE(_WithHead):
    """The likeness to the predicted class's mean pattern."""

    def teach(self, inner: Any, evidence: Tensor, labels: Tensor) -> None:
        is_right = self.context.head(evidence).argmax(1) == labels
        if len(labels[is_right].unique()) < len(labels.unique()):
            raise oodbench.Skip("pytorch-ood's method needs a correctly classified training sample of every class")
        super().teach(inner, evidence, labels)


class ViM(_WithHead):
    """Energy with a virtual logit from the residual space."""

    least_per_class = 3

    def arguments(self) -> dict[str, Any]:
        return self.weights() | {"d": self.context.feature_counts[0] // 2}

    def suitable_options(self) -> dict[str, Any]:
        samples, features = self.seen.shape
        exact = oodbench.precise(self.seen, move=True)
        rank = int(torch.linalg.matrix_rank(exact.T @ exact, hermitian=True, rtol=1e-12))
        classes = min(class_count(self.context), samples // self.least_per_class)
        dimensions = default_dimensions(samples, classes, features, rank)
        return {"d": dimensions} if dimensions < features // 2 else {}
