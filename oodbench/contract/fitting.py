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
    """Settings for the shared training loop."""

    steps: int | None = None  # if set, `epochs` is ignored
    epochs: float = 10
    batch_size: int = 128
    optimizer: Literal["adamw", "sgd", "stable_adamw"] = "adamw"  # SGD has Nesterov momentum 0.9
    lr: float = 1e-3
    weight_decay: float = 0.01
    warmup: float = 0.025  # share of the steps
    schedule: Literal["cosine", "constant"] = "cosine"
    clip: float | None = 1.0  # largest gradient norm
    ema: float | None = None  # decay of an average of the weights, which is then what gets validated and kept
    validations: int = 10  # evenly spaced over the steps
    patience: int | None = None  # validations without improvement before stopping
    mixed_precision: bool = True  # follow the protocol's precision; otherwise float32
    devices: int = 1  # GPUs, or processes on a CPU, that share each batch through DDP
    final_lr: float = 0  # share of `lr` at which the cosine ends

    def __post_init__(self) -> None:
        for name in ("steps", "epochs", "batch_size", "lr", "clip", "validations", "patience", "devices"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value}")
        for name in ("warmup", "ema", "final_lr"):
            if not 0 <= (getattr(self, name) or 0) < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {getattr(self, name)}")


class Split(Protocol):
    """Samples to fit on. Backbone outputs come from the shared cache."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Batch]: ...

    @property
    def features(self) -> Tensor: ...

    @property
    def logits(self) -> Tensor: ...

    @property
    def labels(self) -> Tensor: ...

    def take(self, indices: Tensor) -> Batch:
        """Returns these samples as one batch."""

    def sample(self, count: int | None) -> Split:
        """Returns at most `count` samples (None for all): always the same ones, with classes in proportion."""

    def map(self, function: Callable[[Batch], Tensor]) -> Tensor:
        """Returns `function` of every batch, joined. Runs in the shared scorer, without gradients."""


class FitData(Protocol):
    """Everything that a detector may learn from. It holds no test data."""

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
        """Train `model` in the shared loop and leave it in evaluation mode.

        `counts` gives the size of each pool of samples. Every batch draws equally from the pools, and `loss` gets one
        tensor of indices for each. It returns the loss, or a mapping with "loss" and other values to log. The weights
        for which `validate` is highest are kept. `watch` sees the logged means and may raise `oodbench.Diverged`.
        """

    def note(self, message: str) -> None:
        """Put a remark beside this detector's row."""
