"""The nearest good patch, measured against how far such a patch usually is from those of other good parts."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

import oodbench
from oodbench_anomaly.coreset import coreset_rows
from oodbench_anomaly.dino_base import DinoDetector
from oodbench_anomaly.extension import uncovered_patches
from oodbench_anomaly.gaussian import whitening
from oodbench_anomaly.left_out import LeftOutDetector, require_two_parts
from oodbench_anomaly.search import nearest

CANDIDATES = 100_000  # patches, drawn evenly from all the training images, of which the bank is a coreset
PROJECTION = 64  # dimensions in which that coreset is chosen
MEASURED = 20_000  # patches from which the usual distance is learnt
USUAL_RANGE = (0.2, 0.999)  # the quantiles of good patches' usual distances, beyond which none is assumed


@dataclass
class PatchRelative(DinoDetector, LeftOutDetector):
    """The mean of an image's largest distances to a bank of good patches, each over the root of its usual distance.

    The distance is that of `patch_neighbours`. Some good patches are always far from all others, as on a varying
    background or at a ragged margin. A linear regression predicts that from the patch, so that those count less.

    Attributes:
        bank: The patches that are kept.
        dimensions: The principal components in which patches are compared.
        ridge: Added to the covariance, as a share of its mean eigenvalue.
        top: The share of the patches that make the score.
    """

    layers: tuple[str, ...] = ("block9",)
    bank: int = 6000
    dimensions: int = 192
    ridge: float = 0.1
    top: float = 0.003

    citation = "oodbench, after PatchCore (Roth et al. 2022) and AnomalyDINO (Damm et al. 2025)"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("bank", "dimensions", "ridge")
        self.require_share("top")

    def fit(self, data: oodbench.FitData) -> None:
        require_two_parts(data.train.groups)
        patches, groups = self._draw_patches(data.train)
        self.mean = patches.mean(0)
        patches -= self.mean
        axes = whitening(patches.T @ patches / len(patches), self.ridge)  # those of the largest variance come last
        self.whitening = axes[:, -self.dimensions :].T.contiguous()
        patches = patches @ self.whitening.T

        kept = coreset_rows(patches, min(self.bank, len(patches)), PROJECTION)
        self.references = patches[kept]
        self.reference_groups = groups[kept]
        require_two_parts(self.reference_groups)

        step = math.ceil(len(patches) / MEASURED)
        self._learn_usual_distances(patches[::step], groups[::step])
        self.score_training_images(data)

    def extend_fit(self, data: oodbench.FitData) -> None:
        """The metric and the usual distances stay as they are. The bank stays whole, and gains at most `bank`."""
        patches, _ = self._draw_patches(data.train)
        patches = (patches - self.mean) @ self.whitening.T
        self.references = torch.cat([self.references, uncovered_patches(patches, self.references, self.bank)])

    def extension_only_lowers_scores(self) -> bool:
        return type(self).score is PatchRelative.score  # a subclass with a score of its own must answer for it

    def patches(self, batch: oodbench.Batch) -> Tensor:
        return self.joined_maps(batch).permute(0, 2, 3, 1)

    def whitened(self, batch: oodbench.Batch) -> Tensor:
        """Returns N×H×W×D patches, between which Euclidean distances are Mahalanobis ones."""
        return batch.shared("whitened", lambda: oodbench.linear(self.patches(batch) - self.mean, self.whitening))

    def heat(self, batch: oodbench.Batch, leave_out: bool = False) -> Tensor:
        patches = self.whitened(batch)
        rows = patches.flatten(0, 2)
        if leave_out:
            distances = self._to_other_parts(rows, batch.groups.repeat_interleave(len(rows) // len(batch)))
        else:
            distances = nearest(rows, self.references)[:, 0].sqrt()
        usual = (self.usual_distance + rows @ self.usual_slope).clamp(self.usual_range[0], self.usual_range[1])
        return (distances / usual.sqrt()).view(patches.shape[:3])

    def image_scores(self, heat: Tensor) -> Tensor:
        return oodbench.image_scores(heat, self.top)

    def _draw_patches(self, images: oodbench.Split) -> tuple[Tensor, Tensor]:
        """Returns up to about `CANDIDATES` patches as rows, equally many of each image, and the part of each."""
        from_each = math.ceil(CANDIDATES / len(images))
        patches = []
        groups = []
        for batch in images:
            for image, group in zip(self.patches(batch).flatten(1, 2), batch.groups, strict=True):
                drawn = image[torch.randperm(len(image))[:from_each]]
                patches.append(drawn)
                groups.append(group.expand(len(drawn)))
        return torch.cat(patches), torch.cat(groups)

    def _to_other_parts(self, patches: Tensor, groups: Tensor) -> Tensor:
        """Returns each patch's distance to the nearest reference that is not of its own part."""
        distances = patches.new_empty(len(patches))
        for group in groups.unique():
            is_of_part = groups == group
            others = self.references[self.reference_groups != group]
            distances[is_of_part] = nearest(patches[is_of_part], others)[:, 0].sqrt()
        return distances

    def _learn_usual_distances(self, patches: Tensor, groups: Tensor) -> None:
        """Regresses good patches' distances on the patches. As those are whitened, the slope is their covariance."""
        distances = self._to_other_parts(patches, groups)
        self.usual_distance = distances.mean()
        self.usual_slope = (distances - self.usual_distance) @ patches / len(patches)
        predicted = self.usual_distance + patches @ self.usual_slope
        least = self.usual_distance / 10 + 1e-6  # where most patches are blank, a line may predict less than nothing
        self.usual_range = predicted.quantile(predicted.new_tensor(USUAL_RANGE)).clamp(min=least)
