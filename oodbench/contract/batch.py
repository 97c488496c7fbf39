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
    """What one backbone computed for a batch.

    Attributes:
        features: N×D: the input of its last layer.
        logits: N×classes, or N×0 for a backbone without a head.
        maps: Its feature maps by layer, if they were computed in the same pass.

    Example:
        >>> def mean_confidence(batch):
        ...     return sum(outputs.logits.softmax(1).amax(1) for outputs in batch.outputs) / len(batch.outputs)
    """

    features: Tensor
    logits: Tensor
    maps: Mapping[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Diagram:
    """Values for a figure that explains a detector's scores, as `Detector.diagram` returns them.

    Attributes:
        kind: "points" plots the values as they are. "curve" plots, for each set, the mean of `y` at each distinct `x`.
        x: N×P values: P for each sample of the batch.
        y: N×P values.
        x_label: The title of the horizontal axis.
        y_label: The title of the vertical axis.

    Example:
        >>> def diagram(self, batch):
        ...     norms = batch.features.norm(dim=1, keepdim=True)
        ...     return oodbench.Diagram("points", norms, batch.logits.amax(1, keepdim=True), "norm", "top logit")
    """

    kind: Literal["points", "curve"]
    x: Tensor
    y: Tensor
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Scores:
    """What `Detector.score` returns if it also says where the anomaly is.

    Attributes:
        values: N scores.
        maps: N×H×W heat maps that cover the whole image, at any resolution.
        kinds: The names of known kinds of defect. One may stand several times.
        likeness: N×kinds. A sample resembles the kind with its highest value, if that is above 0.

    Example:
        >>> heat = torch.rand(4, 16, 16)
        >>> scores = oodbench.Scores(heat.amax((1, 2)), heat)
    """

    values: Tensor
    maps: Tensor
    kinds: Sequence[str] = ()
    likeness: Tensor | None = None


@dataclass(frozen=True)
class Defects:
    """What a table of parts says about the defects in a batch of `data.outliers`.

    Attributes:
        kinds: The kind of each sample's defect, or "" where it has no name.
        masks: Boolean N×H×W, at the size of the images. All false for a sample that has no mask.
        image_keys: A number for each sample, which only the tiles of one image share.

    Example:
        >>> def defect_areas(batch):
        ...     return batch.defects.masks.sum((1, 2))
    """

    kinds: Sequence[str]
    masks: Tensor
    image_keys: Sequence[int]


@dataclass(frozen=True)
class Meta:
    """What a table of parts says about each sample of a batch. A column that the table lacks is constant.

    Attributes:
        feature: N indices into `context.features`.
        template: N indices into `context.templates`.
        box: N×4: left, top, right and bottom, as shares of the whole image.

    Example:
        >>> def box_widths(batch):
        ...     return batch.meta.box[:, 2] - batch.meta.box[:, 0]
    """

    feature: Tensor
    template: Tensor
    box: Tensor


class Batch:
    """N samples on the scoring device. It holds what the detector declared in `needs`, and nothing else.

    Example:
        >>> class Energy(oodbench.Detector):
        ...     needs = {"logits"}
        ...     def score(self, batch):
        ...         return -batch.logits.logsumexp(1)
    """

    def __init__(self, keys: Tensor, values: Mapping[str, Any], memo: Memo | None = None) -> None:
        self._keys = keys  # the seeds of each sample's random numbers
        self._values = values
        self._memo = memo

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
        """Each sample's feature, template and box."""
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
        """The first backbone's feature maps, with a vision transformer's N×tokens×C laid out as N×C×H×W."""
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

    @property
    def groups(self) -> Tensor:
        """N integers, equal for the views, copies and tiles of one part. Only the data handed to `fit` has them."""
        return self._while_fitting("groups")

    @property
    def defects(self) -> Defects:
        """The kinds and the masks of bad parts' defects. Only the data handed to `fit` has them."""
        return self._while_fitting("defects")

    def _while_fitting(self, name: str) -> Any:
        if name not in self._values:
            raise LookupError(f"batch.{name} exists only while fitting")
        return self._values[name]()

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
        """Internal, for `Member.batch`: returns the same samples as a member of the detector needs them."""

        def memo(key: Hashable, compute: Callable[[], Any]) -> Any:
            return self.shared(("member", position, key), compute)

        return type(self)(self._keys, self._values["members"][position], memo)
