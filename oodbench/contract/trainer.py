"""The class that a training method's plugin subclasses."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from oodbench.contract.component import Component

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class TrainingBatch:
    """The samples of one step of a backbone's training, already augmented.

    Attributes:
        inputs: The in-distribution samples.
        labels: Their class indices.
        outliers: Outliers. There are none unless the trainer `uses` them.

    Example:
        >>> def loss(self, model, batch):
        ...     return torch.nn.functional.cross_entropy(model(batch.inputs), batch.labels)
    """

    inputs: Tensor
    labels: Tensor
    outliers: Tensor


@dataclass
class Trainer(Component):
    """The loss with which a backbone is trained as a classifier. This one is plain cross-entropy.

    Offer a subclass from the hook `oodbench_trainers`, and name it as a backbone's `trainer`.

    Attributes:
        uses: A class attribute. With "outliers", its batches have samples of `data.outliers`, and its rows say so.

    Example:
        >>> @dataclass
        ... class Smoothed(oodbench.Trainer):
        ...     smoothing: float = 0.1
        ...     def loss(self, model, batch):
        ...         logits = model(batch.inputs)
        ...         return torch.nn.functional.cross_entropy(logits, batch.labels, label_smoothing=self.smoothing)
    """

    uses: ClassVar[Set[str]] = frozenset()

    def loss(self, model: Callable[[Tensor], Tensor], batch: TrainingBatch) -> Tensor:
        """Returns the loss of a batch. `model` maps inputs to logits, and torch's global generator is seeded."""
        from torch.nn import functional

        return functional.cross_entropy(model(batch.inputs), batch.labels)

    def outlier_ratio(self) -> int:
        """Returns how many outliers a batch holds for each in-distribution sample, if it `uses` them."""
        return 1
