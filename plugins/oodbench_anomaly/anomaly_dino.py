"""AnomalyDINO: the cosine distance of each patch to the nearest good one."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import oodbench
from oodbench_anomaly.coreset import projected_coreset
from oodbench_anomaly.dino_base import DinoDetector
from oodbench_anomaly.directions import widest_directions
from oodbench_anomaly.extension import uncovered_patches
from oodbench_anomaly.search import nearest

ANGLES = range(45, 360, 45)
FOREGROUND_FROM = 10  # on the first principal component of DINOv2's patches


@dataclass
class AnomalyDino(DinoDetector):
    """The mean of an image's largest distances. It needs no training, and works from a single image."""

    layers: tuple[str, ...] = ("grid",)
    bank: int | None = 16_000  # patches kept, as a coreset if there are more; None keeps all, as the paper does
    rotate: bool = False  # add each good image at seven more angles
    memory_gb: float = 1.0  # for the training patches; above it, a share of the images is used and the row says so
    mask: bool = oodbench.scoring(False)  # leave out the background of an object in the middle of the image
    neighbours: int = oodbench.scoring(1)  # whose distances are averaged
    top: float = oodbench.scoring(0.01)  # share of the patches that make the score

    needs = {"images", "maps", "encoder"}
    citation = "Damm et al., AnomalyDINO: Boosting Patch-based Few-shot Anomaly Detection with DINOv2, WACV 2025"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("bank", "memory_gb", "neighbours")
        self.require_share("top")

    def fit(self, data: oodbench.FitData) -> None:
        patches = oodbench.collect_patches(data, self._references, self.memory_gb).flatten(0, 1)
        if self.bank and len(patches) > self.bank:
            patches = projected_coreset(patches, self.bank, 128)
        self.references = patches

    def calibrate(self, data: oodbench.FitData) -> None:
        if self.neighbours > len(self.references):
            raise ValueError(f"neighbours is {self.neighbours}, and the bank has only {len(self.references)} patches")

    def extend_fit(self, data: oodbench.FitData) -> None:
        """The bank stays whole, and gains at most `bank` of the new patches."""
        patches = oodbench.collect_patches(data, self._references, self.memory_gb).flatten(0, 1)
        self.references = torch.cat([self.references, uncovered_patches(patches, self.references, self.bank)])

    def extension_only_lowers_scores(self) -> bool:
        return type(self).score is AnomalyDino.score  # a subclass with a score of its own must answer for it

    def _references(self, batch: oodbench.Batch) -> Tensor:
        """Returns N×patches×C unit vectors."""
        views = [self.patches(batch)]
        for angle in ANGLES if self.rotate else ():
            maps = self.context.encoder.maps(rotated(batch.images, angle), self.layers)
            views.append(oodbench.join_layers([maps[name] for name in self.layers]).permute(0, 2, 3, 1))
        return functional.normalize(torch.cat(views, dim=1).flatten(1, 2), dim=-1)

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        patches = self.patches(batch)

        def search() -> Tensor:
            queries = functional.normalize(patches.flatten(0, 2), dim=1)
            return nearest(queries, self.references, self.neighbours).mean(1).view(patches.shape[:3]) / 2

        distances = batch.shared(self.neighbours, search)
        if self.mask:
            distances = distances * torch.stack([foreground(image) for image in patches])
        return oodbench.Scores(oodbench.image_scores(distances, self.top), distances)


def rotated(images: Tensor, degrees: float) -> Tensor:
    """Turns images about their centre. The corners that this uncovers are filled by reflection."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    height, width = images.shape[2:]
    turn = images.new_tensor([[cos, -sin * height / width, 0], [sin * width / height, cos, 0]])
    grid = functional.affine_grid(turn.expand(len(images), 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def foreground(patches: Tensor) -> Tensor:
    """Returns 1 where H×W×C patches show the object: that end of their first component which fills the middle."""
    height, width = patches.shape[:2]
    centred = (patches - patches.mean((0, 1))).flatten(0, 1).cpu()
    axis = widest_directions(centred, 1)[:, 0]
    first = (centred @ axis * axis[axis.abs().argmax()].sign()).view(height, width)
    middle = first[int(0.2 * height) : int(0.8 * height), int(0.2 * width) : int(0.8 * width)]
    if (middle > FOREGROUND_FROM).sum() <= 0.35 * middle.numel():
        first = -first
    mask = (first > FOREGROUND_FROM).float()[None]
    dilated_twice = functional.max_pool2d(mask, 5, stride=1, padding=2)
    return -functional.max_pool2d(-dilated_twice, 3, stride=1, padding=1)[0].to(patches.device)
