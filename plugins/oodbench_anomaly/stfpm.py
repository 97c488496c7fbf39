"""Student-teacher feature pyramid matching: anomalib's loss and heat maps, with the protocol's backbone as teacher."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

import oodbench
from oodbench_anomaly.extra import require_anomalib

require_anomalib()


@dataclass
class Stfpm(oodbench.Detector):
    """The largest disagreement between the backbone and a student that learnt to imitate it on good parts."""

    layers: tuple[str, ...] = ("layer1", "layer2", "layer3")
    training: oodbench.Training = oodbench.Training(epochs=100, batch_size=32, lr=3e-3, validations=1)

    needs = {"images", "maps", "encoder"}
    citation = "Wang et al., Student-Teacher Feature Pyramid Matching for Anomaly Detection, BMVC 2021"

    def __post_init__(self) -> None:
        if not self.layers:
            raise ValueError("layers must name at least one layer of the backbone")

    def map_layers(self) -> Sequence[str]:
        return self.layers

    def setup(self) -> None:
        from anomalib.models.image.stfpm.anomaly_map import AnomalyMapGenerator
        from anomalib.models.image.stfpm.loss import STFPMLoss

        self.student, self.mismatch, self.heat = self.context.encoder, STFPMLoss(), AnomalyMapGenerator()
        for module in self.student.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()

    def fit(self, data: oodbench.FitData) -> None:
        def loss(indices: Tensor) -> Tensor:
            batch = data.train.take(indices)
            return self.mismatch(batch.maps, self.student.maps(batch.images, self.layers)) / len(batch)

        data.optimize(self.student, loss, len(data.train), self.training)

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        imitated = self.student.maps(batch.images, self.layers)
        heat = self.heat(teacher_features=batch.maps, student_features=imitated, image_size=batch.images.shape[2:])
        return oodbench.Scores(heat.amax((1, 2, 3)), heat[:, 0])
