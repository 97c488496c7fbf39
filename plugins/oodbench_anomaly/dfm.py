"""DFM: deep feature modelling, on anomalib's model."""

from dataclasses import dataclass

import oodbench
from oodbench_anomaly.anomalib_base import UNUSED_EXTRACTOR, AnomalibDetector


@dataclass
class Dfm(AnomalibDetector):
    """The error of reconstructing one layer's pooled maps by PCA."""

    layers: tuple[str, ...] = ("layer3",)
    pooling: int = 2
    variance: float = 0.97  # share that the components keep

    citation = "Ahuja et al., Probabilistic Modeling of Deep Features for OOD and Adversarial Detection, 2019"

    def setup(self) -> None:
        from anomalib.models.image.dfm.torch_model import DFMModel

        self.adopt(
            DFMModel(layer="layer1", pooling_kernel_size=self.pooling, n_comps=self.variance, **UNUSED_EXTRACTOR)
        )
        self.model.layer = self.layers[0]

    def fit(self, data: oodbench.FitData) -> None:
        if len(data.train) < 2:
            raise oodbench.Skip("principal components need at least 2 images")
        self.embed(data, self.model.memory_bank)
        if self.context.device.type == "mps":  # anomalib's PCA works in float64, which Apple's GPUs lack
            self.model.memory_bank = [features.cpu() for features in self.model.memory_bank]
        self.model.fit()
        self.model.to(self.context.device)
