"""The base of the adapters of pytorch-ood's detectors."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

import oodbench

if not find_spec("pytorch_ood"):
    raise oodbench.InputError("it needs the extra 'pytorch-ood': pip install \".[pytorch-ood]\"")


@dataclass
class Adapter(oodbench.Detector):
    """A subclass is named as the class of pytorch-ood that it runs.

    Those objects can only be pickled, so a fit keeps what they were fitted on and they are fitted again from that.
    """

    options: dict[str, Any] = field(default_factory=dict)  # for its constructor
    samples: int | None = None  # the most training samples to fit on

    learns: ClassVar[bool] = False
    least_per_class: ClassVar[int] = 0  # training samples, on average, below which its scores mean nothing
    works_in_numpy: ClassVar[bool] = False  # it then stays on the CPU: it takes CPU tensors and gives float64
    citation = "Kirchheim et al., PyTorch-OOD, CVPR Workshops 2022"

    chosen = None  # the options that `fit` has taken from the data

    def __post_init__(self) -> None:
        self.require_positive("samples")
        parameters = inspect.signature(self.theirs()).parameters
        unknown = [name for name in self.options if name not in parameters]
        if unknown:
            raise ValueError(f"{type(self).__name__} has no option '{unknown[0]}'; it has {', '.join(parameters)}")

    def theirs(self) -> Any:
        """Returns pytorch-ood's class of the same name."""
        from pytorch_ood import detector

        return next(
            cls
            for name, cls in vars(detector).items()
            if name.lower() == type(self).__name__.lower() and isinstance(cls, type)
        )

    def access(self) -> set[str]:
        return {"labels"} if self.learns else set()

    def arguments(self) -> dict[str, Any]:
        """Returns the constructor arguments that come from the backbone."""
        raise NotImplementedError

    def evidence(self, batch: oodbench.Batch) -> Tensor:
        """Returns the tensor that pytorch-ood's detector is fitted on, beside the labels."""
        raise NotImplementedError

    def teach(self, inner: Any, evidence: Tensor, labels: Tensor) -> None:
        """Fits pytorch-ood's detector, `inner`, by whichever method takes this evidence."""
        raise NotImplementedError

    def split(self, data: oodbench.FitData) -> oodbench.Split:
        """Returns the samples that it is fitted on."""
        return data.train

    def least_samples(self) -> int:
        """Returns how many samples pytorch-ood's detector needs, where no option of its own can make up for fewer."""
        return self.least_per_class * len(self.labels.unique())

    def suitable_options(self) -> dict[str, Any]:
        """Returns the options whose defaults in pytorch-ood do not suit `self.seen`, with values that do."""
        return {}

    def fit(self, data: oodbench.FitData) -> None:
        if not self.learns:
            return
        split = self.split(data).sample(self.samples)
        self.seen = split.map(self.evidence)
        self.labels = split.labels
        least = self.least_samples()
        if len(split) < least:
            raise oodbench.Skip(f"pytorch-ood's method needs {least:,} training samples here, and has {len(split):,}")
        self.chosen = {name: value for name, value in self.suitable_options().items() if name not in self.options}
        for name, value in self.chosen.items():
            data.note(f"the option {name} is {value:.4g}, to suit these {len(split):,} training samples.")

    def calibrate(self, data: oodbench.FitData) -> None:
        self.inner  # noqa: B018  (so that fitting it counts as fitting)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu") if self.works_in_numpy else self.context.device

    @functools.cached_property
    def inner(self) -> Any:
        inner = self.theirs()(**(self.arguments() | (self.chosen or {}) | self.options)).to(self.device)
        if self.learns:
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                torch.default_generator.manual_seed(self.context.seed)
                self.teach(inner, self.seen.to(self.device, copy=True), self.labels.to(self.device, copy=True))
        return inner.to(self.device)  # again: it moves each batch to where it finds its fitted tensors


def samples_for_covariance(labels: Tensor, features: int) -> int:
    """Returns how many samples it takes to invert a covariance without a ridge, as pytorch-ood does."""
    return 2 * features + len(labels.unique())


def mend_blank_samples(scores: Tensor, features: Tensor, head: nn.Linear) -> Tensor:
    """Gives samples whose features are all 0 their plain energy. pytorch-ood scales them by 0/0, which is NaN."""
    return scores.where(features.any(1), -head(features).logsumexp(1))


def batches(evidence: Tensor, labels: Tensor) -> Sequence[tuple[Tensor, Tensor]]:
    """Returns batches of samples and labels, which serve as a data loader."""
    return list(zip(evidence.split(128), labels.split(128), strict=True))
