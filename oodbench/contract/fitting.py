"""What a detector is fitted on, and how it asks for training."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from oodbench.contract.batch import Batch

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class Training:
    """Settings for the shared training loop.

    Attributes:
        steps: The number of steps. If it is set, `epochs` is ignored.
        epochs: The number of passes over the samples.
        batch_size: The samples in each step.
        optimizer: "adamw", "stable_adamw", or "sgd", which has Nesterov momentum 0.9.
        lr: The highest learning rate.
        weight_decay: The optimiser's weight decay.
        warmup: The share of the steps over which the rate rises.
        schedule: "cosine" or "constant": the rate after that.
        clip: The largest norm of the gradient, or None.
        ema: The decay of an average of the weights, which is then what is validated and kept.
        validations: How many there are, evenly spaced over the steps.
        patience: The validations without improvement after which training stops.
        mixed_precision: Whether to follow the protocol's precision. Otherwise it is float32.
        devices: The GPUs, or processes on a CPU, that share each batch through DDP.
        final_lr: The share of `lr` at which the cosine ends.

    Example:
        >>> training = oodbench.Training(epochs=50, optimizer="sgd", lr=0.1, weight_decay=5e-4)
    """

    steps: int | None = None
    epochs: float = 10
    batch_size: int = 128
    optimizer: Literal["adamw", "sgd", "stable_adamw"] = "adamw"
    lr: float = 1e-3
    weight_decay: float = 0.01
    warmup: float = 0.025
    schedule: Literal["cosine", "constant"] = "cosine"
    clip: float | None = 1.0
    ema: float | None = None
    validations: int = 10
    patience: int | None = None
    mixed_precision: bool = True
    devices: int = 1
    final_lr: float = 0

    def __post_init__(self) -> None:
        for name in ("steps", "epochs", "batch_size", "lr", "clip", "validations", "patience", "devices"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value}")
        for name in ("warmup", "ema", "final_lr"):
            if not 0 <= (getattr(self, name) or 0) < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {getattr(self, name)}")


class Split(Protocol):
    """Samples to fit on. It has a length, and iterating over it yields batches.

    Example:
        >>> def fit(self, data):
        ...     self.mean = data.train.features.mean(0)
        ...     self.mean_image = data.train.sample(100).map(lambda batch: batch.images).mean(0)
    """

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Batch]: ...

    @property
    def features(self) -> Tensor:
        """N×D: the features of all the samples, from the shared cache."""

    @property
    def logits(self) -> Tensor:
        """N×classes: their logits."""

    @property
    def labels(self) -> Tensor:
        """Their class indices, for a detector that `uses` labels."""

    @property
    def groups(self) -> Tensor:
        """An integer for each, which is equal for the views, copies and tiles of one part."""

    def take(self, indices: Tensor) -> Batch:
        """Returns these samples as one batch."""

    def sample(self, count: int | None) -> Split:
        """Returns at most `count` samples (None for all): always the same ones, with classes in proportion."""

    def map(self, function: Callable[[Batch], Tensor]) -> Tensor:
        """Returns `function` of every batch, joined. Runs in the shared scorer, without gradients."""


class FitData(Protocol):
    """Everything that a detector may learn from. It holds no test data.

    Example:
        >>> def fit(self, data):
        ...     def loss(indices):
        ...         features = data.train.take(indices).features
        ...         return (self.autoencoder(features) - features).square().mean()
        ...     data.optimize(self.autoencoder, loss, len(data.train), oodbench.Training(epochs=5))
    """

    @property
    def train(self) -> Split:
        """In-distribution training samples."""

    @property
    def holdout(self) -> Split:
        """In-distribution samples kept out of `train`, for early stopping and calibration. May be empty.

        They are not all of the protocol's holdout: the rest is reserved for the threshold.
        """

    @property
    def outliers(self) -> Split:
        """Labelled outliers, for a detector that `uses` them."""

    @property
    def holdout_outliers(self) -> Split:
        """Outliers kept out of `outliers`. May be empty."""

    def optimize(
        self,
        model: nn.Module,
        loss: Callable[..., Tensor | Mapping[str, Tensor]],
        counts: int | tuple[int, ...],
        training: Training,
        validate: Callable[[], float] | None = None,
        watch: Callable[[Mapping[str, float]], None] | None = None,
    ) -> None:
        """Trains `model` in the shared loop and leaves it in evaluation mode.

        `counts` gives the size of each pool of samples. Every batch draws equally from the pools, and `loss` gets one
        tensor of indices for each. It returns the loss, or a mapping with "loss" and other values to log. The weights
        for which `validate` is highest are kept. `watch` sees the logged means and may raise `oodbench.Diverged`.
        """

    def suspect(self, scores: Tensor) -> None:
        """Says how anomalous each sample of `train` looks, so that the run can list those that may be mislabelled.

        `scores` has one value for each sample, in their order. Each is what `score` would give if the sample had not
        been fitted on, as from cross-fitting. Call it in `fit`, or in `calibrate` if scoring parameters change the
        scale. The last call counts, and those of a detector's members do not.
        """

    def note(self, message: str) -> None:
        """Puts a remark beside this detector's row."""
