"""Logical defects: components that are missing, extra, swapped or misplaced, and wrong colours."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import oodbench
from oodbench_anomaly.left_out import (
    OUTLYING,
    LeftOutDetector,
    highest_of_each_part,
    require_two_parts,
    robust_centre_and_deviation,
)

REPAIRS = 3  # rounds. Each uncovers defects that a like one in another training image has hidden


@dataclass
class PatchLayout(LeftOutDetector):
    """The largest error of any cell, when a whole image is rebuilt as a weighted sum of good ones.

    An image is a coarse grid of cells, each with its mean features. A ridge regression finds the one weight for each
    good image that rebuilds all the cells best. So a good component in the wrong place, or beside the wrong
    neighbour, leaves an error, which no search for single patches would find.

    A cell of a training image that the other parts rebuild far worse than is usual may be a defect. It is replaced by
    what they rebuild, and the rest of that image stays.

    Attributes:
        cells: The cells along the side of a square image. Other proportions get as many in all.
        ridge: The penalty on the weights, as a share of a good image's mean squared distance from the mean.
        images: The most training images that are kept.
    """

    layers: tuple[str, ...] = ("layer3",)
    cells: int = 8
    ridge: float = 0.1
    images: int = 1000

    default_backbone = {"use": "imagenet_resnet18"}
    check_params = {"layers": ["layer2"]}
    citation = "oodbench"

    added = None  # the errors of the good images from updates, once there are any

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("cells", "ridge", "images")

    def fit(self, data: oodbench.FitData) -> None:
        kept = data.train.sample(self.images)
        self._lay_grid(self.joined_maps(kept.take(torch.zeros(1, dtype=torch.long))))
        originals = kept.map(self._cells)
        self.groups = kept.groups
        require_two_parts(self.groups)
        self.mean = originals.mean(0)
        originals -= self.mean
        self._keep(originals)
        for _ in range(REPAIRS):
            self._keep(self._repaired(originals))
        self.score_training_images(data)

    def extend_fit(self, data: oodbench.FitData) -> None:
        """The regression stays as it is. An error like that of a new image, in the same cell, no longer counts."""
        errors = data.train.map(lambda batch: self._errors(self._cells(batch) - self.mean))
        self.added = errors if self.added is None else torch.cat([self.added, errors])

    def extension_only_lowers_scores(self) -> bool:
        return type(self).score is PatchLayout.score  # a subclass with a score of its own must answer for it

    def heat(self, batch: oodbench.Batch, leave_out: bool = False) -> Tensor:
        errors = self._errors(self._cells(batch) - self.mean, batch.groups if leave_out else None)
        heat = errors.norm(dim=3)
        if self.added is None:
            return heat
        to_added = torch.stack([(image - self.added).norm(dim=3).amin(0) for image in errors])
        return torch.minimum(heat, to_added)

    def image_scores(self, heat: Tensor) -> Tensor:
        return oodbench.image_scores(heat)

    def _lay_grid(self, maps: Tensor) -> None:
        height, width = maps.shape[2:]
        stretch = math.sqrt(height / width)
        self.row_pooling = _pooling(height, round(self.cells * stretch)).to(maps.device)
        self.column_pooling = _pooling(width, round(self.cells / stretch)).to(maps.device)

    def _cells(self, batch: oodbench.Batch) -> Tensor:
        """Returns N×rows×columns×C mean features."""
        maps = self.joined_maps(batch).permute(0, 2, 3, 1)
        in_rows = (self.row_pooling @ maps.flatten(2)).unflatten(2, maps.shape[2:])
        return self.column_pooling @ in_rows

    def _keep(self, references: Tensor) -> None:
        """Makes these centred images the ones that others are rebuilt from."""
        self.references = references.flatten(1)
        products = oodbench.precise(self.references @ self.references.T, move=True)
        size = products.diagonal().mean().clamp(min=1e-12)
        penalty = self.ridge * size * torch.eye(len(products), device=products.device)
        self.offset = float(size)  # added to every product, so that the weights sum to about 1
        self.inverse = torch.linalg.inv(products + size + penalty).float().contiguous().to(references.device)

    def _errors(self, images: Tensor, groups: Tensor | None = None) -> Tensor:
        """Returns what is left of centred images once they are rebuilt; with their `groups`, by other parts alone."""
        weights = (images.flatten(1) @ self.references.T + self.offset) @ self.inverse
        if groups is not None:
            weights = torch.stack([self._without_part(*pair) for pair in zip(weights, groups, strict=True)])
        return images - (weights @ self.references).view_as(images)

    def _without_part(self, weights: Tensor, group: Tensor) -> Tensor:
        """Returns the weights that the regression would give if it lacked this part's images."""
        is_own = self.groups == group
        own_rows = self.inverse[is_own]
        return weights - torch.linalg.solve(own_rows[:, is_own], weights[is_own]) @ own_rows

    def _repaired(self, originals: Tensor) -> Tensor:
        """Returns the training images, with each outlying cell as the other parts rebuild it."""
        errors = self._errors(originals, self.groups)
        heat = errors.norm(dim=3)
        usual, deviation = robust_centre_and_deviation(highest_of_each_part(self.image_scores(heat), self.groups))
        is_outlying = heat > usual + OUTLYING * deviation
        return originals - errors * is_outlying[..., None]


def _pooling(positions: int, cells: int) -> Tensor:
    """Returns the cells×positions matrix that smooths one side over three positions, and averages it into cells."""
    smoothing = functional.avg_pool1d(torch.eye(positions), 3, stride=1, padding=1, count_include_pad=False)
    return functional.adaptive_avg_pool1d(smoothing, min(max(cells, 1), positions)).T.contiguous()
