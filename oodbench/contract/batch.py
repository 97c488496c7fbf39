"""What a detector scores."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from oodbench.contract import randomness
from oodbench.contract.grids import as_grid

if TYPE_CHECKING:
    from torch import Tensor

Memo = Callable[[Hashable, Callable[[], Any]], Any]  # returns what was computed under a key, or computes it


@dataclass(frozen=True)
class Outputs:
    """What one backbone computed."""

    features: Tensor
    logits: Tensor
    maps: Mapping[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Diagram:
    """Per-sample values for a figure: `x` and `y` are both N×P.

    "points" plots them as they are. "curve" plots, for each set, the mean of `y` at each distinct `x`.
    """

    kind: Literal["points", "curve"]
    x: Tensor
    y: Tensor
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Scores:
    """What `score` returns if it also says where: N scores, and N×H×W heat maps that cover the whole image."""

    values: Tensor
    maps: Tensor


@dataclass(frozen=True)
class Meta:
    """What a table of parts says about each row. A column that the table lacks is constant."""

    feature: Tensor  # N indices into `context.features`
    template: Tensor  # N indices into `context.templates`
    box: Tensor  # N×4: left, top, right and bottom, as shares of the whole image


class Batch:
    """N samples on the scoring device, holding what the detector declared in `needs`."""

    def __init__(self, keys: Tensor, values: Mapping[str, Any], memo: Memo | None = None) -> None:
        self._keys, self._values, self._memo = keys, values, memo

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, need: str) -> Any:
        """Returns the value of a need that has no property of its own."""
        return self._get(need, need)

    def _get(self, name: str, need: str) -> Any:
        if name not in self._values:
            raise LookupError(f'batch.{need} was not prepared: add "{need}" to the detector\'s `needs`')
        value = self._values[name]
        return value() if callable(value) else value  # what was not declared is computed only if it is read

    @property
    def images(self) -> Tensor:
        """Float N×C×H×W in [0, 1]."""
        return self._get("inputs", "images")

    @property
    def scenes(self) -> Tensor:
        """The whole images that `images` were cropped from, at `input.scene_size`; without boxes, `images`."""
        return self._get("scenes", "scenes")

    @property
    def meta(self) -> Meta:
        return self._get("meta", "meta")

    @property
    def inputs(self) -> Tensor:
        """What a backbone takes: the images, or sequences as one-hot N×symbols×length."""
        return self._get("inputs", "inputs")

    @property
    def sequences(self) -> Tensor:
        """Integer N×length."""
        return self._get("inputs", "sequences").argmax(1)

    @property
    def features(self) -> Tensor:
        """N×D: the input of the backbone's last layer. Several backbones' features stand side by side."""
        return self._get("features", "features")

    @property
    def logits(self) -> Tensor:
        """N×classes, from the first backbone."""
        return self._get("outputs", "logits")[0].logits

    @property
    def maps(self) -> Mapping[str, Tensor]:
        """The first backbone's feature maps, by layer name."""
        return self._get("maps", "maps")

    @property
    def grids(self) -> Mapping[str, Tensor]:
        """The same, with a vision transformer's N×tokens×C laid out as N×C×H×W."""
        return {name: as_grid(maps, self._values.get("sides", ())) for name, maps in self.maps.items()}

    @property
    def outputs(self) -> Sequence[Outputs]:
        """Each backbone's outputs on their own."""
        return self._get("outputs", "logits")

    @property
    def labels(self) -> Tensor:
        """Class indices. Only the data handed to `fit` has them, and only if the detector `uses` labels."""
        if "labels" not in self._values:
            raise LookupError('labels exist only while fitting, for a detector with "labels" in `uses`')
        return self._values["labels"]

    def uniform(self, shape: Sequence[int] = (), draw: int = 0) -> Tensor:
        """Returns N×shape values in (0, 1) that depend only on each sample's content, the seed and `draw`."""
        return randomness.uniform(self._keys, shape, 2 * draw)

    def normal(self, shape: Sequence[int] = (), draw: int = 0) -> Tensor:
        """Returns standard normal values, which are made as those of `uniform` are and are independent of them."""
        return randomness.normal(self._keys, shape, 2 * draw + 1)

    def shared(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """Returns `compute()`, done once for all the variants that share a fit. Each of them is charged its time."""
        return self._memo(key, compute) if self._memo else compute()

    def of_member(self, position: int) -> Batch:
        """Returns the same samples as a member of the detector needs them. `Member.score` calls it."""

        def memo(key: Hashable, compute: Callable[[], Any]) -> Any:
            return self.shared(("member", position, key), compute)

        return type(self)(self._keys, self._values["members"][position], memo)
