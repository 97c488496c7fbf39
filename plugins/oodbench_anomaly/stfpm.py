"""Student-teacher feature pyramid matching: anomalib's loss, with the protocol's backbone as teacher."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import oodbench


@dataclass
class Stfpm(oodbench.PatchDetector):
    """The largest disagreement between the backbone and a student that learnt to imitate it on good parts."""

    layers: tuple[str, ...] = ("layer1", "layer2", "layer3")
    training: oodbench.Training = oodbench.Training(epochs=100, batch_size=32, lr=3e-3, validations=1)

    needs = {"images", "maps", "encoder"}
    citation = "Wang et al., Student-Teacher Feature Pyramid Matching for Anomaly Detection, BMVC 2021"

    def setup(self) -> None:
        from anomalib.models.image.stfpm.loss import STFPMLoss

        self.student = self.context.encoder
        self.mismatch = STFPMLoss()
        for module in self.student.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()

    def fit(self, data: oodbench.FitData) -> None:
        if any(maps.ndim != 4 for maps in data.train.take(torch.zeros(1, dtype=torch.long)).maps.values()):
            raise oodbench.Skip("it compares N×C×H×W maps, and these layers give tokens")

        def loss(indices: Tensor) -> Tensor:
            batch = data.train.take(indices)
            return self.mismatch(batch.maps, self.student.maps(batch.images, self.layers)) / len(batch)

        data.optimize(self.student, loss, len(data.train), self.training)

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        imitated = self.student.maps(batch.images, self.layers)
        layers = []
        for name in imitated:
            difference = functional.normalize(batch.maps[name]) - functional.normalize(imitated[name])
            layers.append(oodbench.heat_maps(difference.square().sum(1) / 2, batch.images.shape[2:]))
        heat = torch.stack(layers).prod(0)
        return oodbench.Scores(oodbench.image_scores(heat), heat)
