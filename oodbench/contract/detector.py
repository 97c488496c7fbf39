"""The class that a detector plugin subclasses."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from oodbench.contract.batch import Batch, Diagram, Scores
from oodbench.contract.component import Component
from oodbench.contract.fitting import FitData
from oodbench.errors import Skip

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

T = TypeVar("T")

ACCESS = ("labels", "outliers", "tuning", "pretrained")


def scoring(default: T) -> T:
    """Declare a parameter that `setup` and `fit` do not read. Variants that differ only in such ones share a fit."""
    return dataclasses.field(default=default, metadata={"scoring": True})


def scoring_parameters(detector: Detector) -> dict[str, Any]:
    """Returns the values of the parameters that were declared with `scoring`."""
    return {f.name: getattr(detector, f.name) for f in dataclasses.fields(detector) if f.metadata.get("scoring")}


@dataclass(frozen=True)
class Context:
    """The problem and the machine that a detector works with."""

    shape: tuple[int, ...]  # of one input: channels×height×width, or symbols×length
    classes: tuple[str, ...]  # in-distribution class names; a single one if the data has no labels
    seed: int
    device: torch.device
    # Wraps a network so that calls to it use the run's precision, memory format and compiler, and return float32.
    accelerate: Callable[[nn.Module], Callable[..., Tensor]]
    feature_counts: tuple[int, ...] = ()  # one for each backbone
    logit_count: int = 0
    layers: tuple[str, ...] = ()  # the first backbone's main stages
    modules: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    features: tuple[str, ...] = ()  # the values of a table's `feature` column
    templates: tuple[str, ...] = ()
    boxed: bool = False  # whether the images are crops

    @property
    def model(self) -> Any:
        """A private, frozen copy of the backbone that maps `batch.inputs` to logits. Needs "model".

        It is a module that also has `outputs(inputs)`, `features(inputs)`, and the `mean` and `std` that it applies.
        """
        return self._module("model")

    @property
    def head(self) -> nn.Linear:
        """A private, frozen copy of the layer that maps features to logits. Needs "head"."""
        return self._module("head")

    @property
    def encoder(self) -> Any:
        """A private, trainable copy of the backbone. Needs "encoder".

        It is a module with `features(inputs)` and `maps(inputs, layers)`, for inputs in [0, 1].
        """
        return self._module("encoder")

    def _module(self, name: str) -> Any:
        if name not in self.modules:
            raise LookupError(f'context.{name} was not prepared: add "{name}" to the detector\'s `needs`')
        return self.modules[name]


@dataclass
class Detector(Component):
    """Gives each sample a score; higher means more anomalous.

    The runner calls `setup`, `fit`, `calibrate` and `score`, in that order. Only `score` is required. A fit is stored
    and reused if all it leaves on `self` is tensors, plain JSON values and the modules that `setup` built. What a
    `functools.cached_property` holds is not stored, but computed again.
    """

    needs: ClassVar[Set[str]] = frozenset()  # such as "images", "features", "logits" or "maps"
    uses: ClassVar[Set[str]] = frozenset()  # "labels", "outliers", "pretrained": shown beside the row, and enforced
    check_params: ClassVar[Mapping[str, Any]] = {}  # settings small enough for `oodbench check`
    default_backbone: ClassVar[Mapping[str, Any]] = {}  # an entry of `backbones`, for rows that name none
    backbone_parameters: ClassVar[Set[str]] = frozenset()  # if a row sets one, it is not for `default_backbone`

    if TYPE_CHECKING:

        @property
        def context(self) -> Context:
            """Set by the runner before `setup`."""

    def setup(self) -> None:
        """Build modules from `self.context`. They are moved to the device afterwards. May raise `oodbench.Skip`."""

    def fit(self, data: FitData) -> None:
        """Learn from the training data."""

    def calibrate(self, data: FitData) -> None:
        """Learn what depends on `scoring` parameters. Runs on a shallow copy: assign attributes, don't alter them."""

    def extend_fit(self, data: FitData) -> None:
        """For `oodbench update`: add new samples to a finished fit, without the old ones, and calibrate if need be.

        `data.train` holds new good samples. For a detector that `uses` outliers, `data.outliers` holds new bad ones,
        and either may be empty.
        """
        raise Skip("its method cannot learn from new images without the original data")

    def extension_only_lowers_scores(self) -> bool:
        """Returns whether `extend_fit` with good samples can never raise a score, as when it adds to a bank.

        The old threshold then keeps its false-alarm rate, and `oodbench update` needs no images to set a new one.
        """
        return False

    def score(self, batch: Batch) -> Tensor | Scores:
        """One finite number for each sample, which depends on that sample and the seed alone."""
        raise NotImplementedError(f"{type(self).__name__} has no score method")

    def diagram(self, batch: Batch) -> Diagram | None:
        """Values for a figure that explains the score, drawn if the protocol's entry says `diagram: true`."""
        return None

    def access(self) -> Set[str]:
        """Returns `uses`. Override it if the parameters change what the detector has access to."""
        return self.uses

    def replicas(self) -> int:
        """How many independently trained copies of each backbone `batch.outputs` should hold."""
        return 1

    def map_layers(self) -> Sequence[str]:
        """Returns the backbone's modules whose outputs make up `batch.maps`."""
        return self.context.layers
