"""Detectors that can score their own training images as if each part had not been fitted on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

import oodbench

MAD_TO_DEVIATION = 1.4826  # for normal values, the deviation over the median absolute deviation
OUTLYING = 3  # deviations above the median, beyond which a training part may be a bad one


@dataclass
class LeftOutDetector(oodbench.PatchDetector):
    """Finds the usual scores of good parts without a holdout, and shows which training images may be bad.

    After `fit`, `left_out` has three values for each training image: its score by the other parts alone, and the mean
    and the variance of that heat map.

    Attributes:
        pool: Whether layers with a finer grid than the first are averaged down to it. Otherwise they are sampled there,
            which skips positions if they are more than twice as fine.
    """

    pool: bool = field(default=False, kw_only=True)

    def joined_maps(self, batch: oodbench.Batch) -> Tensor:
        """Returns N×C×H×W maps on the grid of the first layer, with the channels of all layers side by side."""
        maps = [batch.grids[name] for name in self.layers]
        if self.pool:
            maps = [_pooled(one, maps[0].shape[2:]) for one in maps]
        return oodbench.join_layers(maps)

    def heat(self, batch: oodbench.Batch, leave_out: bool = False) -> Tensor:
        """Returns N×H×W distances. With `leave_out`, no image is compared with those of its own part."""
        raise NotImplementedError

    def image_scores(self, heat: Tensor) -> Tensor:
        """Returns the score of each heat map."""
        raise NotImplementedError

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        heat = batch.shared("heat", lambda: self.heat(batch))
        return oodbench.Scores(self.image_scores(heat), heat)

    def score_training_images(self, data: oodbench.FitData) -> None:
        """Sets `left_out`. It is the last step of `fit`."""

        def summarise(batch: oodbench.Batch) -> Tensor:
            heat = self.heat(batch, leave_out=True)
            return torch.stack([self.image_scores(heat), heat.mean((1, 2)), heat.var((1, 2), correction=0)], dim=1)

        self.left_out = data.train.map(summarise)
        data.suspect(self.left_out[:, 0])


def _pooled(maps: Tensor, grid: Sequence[int]) -> Tensor:
    """Averages blocks of positions, so that no more are left than a grid of this height and width has."""
    block = [math.ceil(side / wanted) for side, wanted in zip(maps.shape[2:], grid, strict=True)]
    return maps if block == [1, 1] else functional.avg_pool2d(maps, block, ceil_mode=True, count_include_pad=False)


def require_two_parts(groups: Tensor) -> None:
    """Skips the row if no training image can be compared with another part's."""
    if len(groups.unique()) < 2:
        raise oodbench.Skip("it compares good parts with each other, and has only one")


def highest_of_each_part(values: Tensor, groups: Tensor) -> Tensor:
    """Returns the highest of the N×… values for each distinct group, in the order of the groups' numbers."""
    return torch.stack([values[groups == group].amax(0) for group in groups.unique()])


def robust_centre_and_deviation(values: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the median of each column, and a deviation that a few bad parts do not widen."""
    median = values.quantile(0.5, dim=0)
    deviation = MAD_TO_DEVIATION * (values - median).abs().quantile(0.5, dim=0)
    return median, deviation.clamp(min=1e-6)
