"""PatchCore and PaDiM: anomalib's models, fed from the protocol's shared backbone."""

from dataclasses import dataclass

import torch
from torch import Tensor

import oodbench
from oodbench_anomaly.coreset import greedy_coreset
from oodbench_anomaly.extra import require_anomalib
from oodbench_anomaly.fed import FedModel

require_anomalib()
if not hasattr(torch.compiler, "is_exporting"):  # anomalib's PatchCore calls it, and torch 2.6 lacks it
    torch.compiler.is_exporting = torch.compiler.is_compiling


@dataclass
class PatchCore(FedModel):
    """The largest distance from any patch to a coreset of the training patches."""

    layers: tuple[str, ...] = ("layer2", "layer3")
    coreset: float = 0.1  # share of the patches kept
    projection: int = 128  # the coreset is chosen in a random projection to this many dimensions, as in the paper
    neighbours: int = 9  # that reweight the score; 1 for none

    citation = "Roth et al., Towards Total Recall in Industrial Anomaly Detection, CVPR 2022"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("projection", "neighbours")
        if not 0 < self.coreset <= 1:
            raise ValueError(f"coreset is a fraction above 0 and at most 1, not {self.coreset}")

    def setup(self) -> None:
        from anomalib.models.image.patchcore.torch_model import PatchcoreModel

        self.adopt(PatchcoreModel(["layer1"], "resnet18", pre_trained=False, num_neighbors=self.neighbours))

    def fit(self, data: oodbench.FitData) -> None:
        self.embed(data, self.model.embedding_store)
        patches = torch.cat(self.model.embedding_store)
        self.model.embedding_store.clear()
        self.model.memory_bank = self.subsample(patches)

    def subsample(self, patches: Tensor) -> Tensor:
        points = patches
        if self.projection < patches.shape[1]:
            points = patches @ torch.linalg.qr(torch.randn(patches.shape[1], self.projection)).Q.to(patches.device)
        first = int(torch.randint(len(patches), ()))
        return patches[greedy_coreset(points, max(1, int(self.coreset * len(patches))), first)]


@dataclass
class Padim(FedModel):
    """The largest Mahalanobis distance of any patch from the Gaussian of its position, after smoothing."""

    layers: tuple[str, ...] = ("layer1", "layer2", "layer3")
    channels: int = 100  # kept, chosen at random

    citation = "Defard et al., PaDiM: a Patch Distribution Modeling Framework, ICPR 2021"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("channels")

    def setup(self) -> None:
        from anomalib.models.image.padim.torch_model import PadimModel

        self.adopt(PadimModel("resnet18", ["layer1"], pre_trained=False, n_features=1))
        self.model.idx = torch.arange(self.channels)

    def fit(self, data: oodbench.FitData) -> None:
        total = sum(maps.shape[1] for maps in data.train.take(torch.zeros(1, dtype=torch.long)).maps.values())
        if self.channels > total:
            raise ValueError(f"channels is {self.channels}, and these layers have only {total}")
        self.model.idx = torch.randperm(total)[: self.channels].to(self.context.device)
        self.embed(data, self.model.memory_bank)
        self.model.fit()
