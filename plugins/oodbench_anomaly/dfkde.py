"""DFKDE: kernel density estimation on deep features, on anomalib's model."""

from dataclasses import dataclass

from torch import Tensor

import oodbench
from oodbench_anomaly.anomalib_base import UNUSED_EXTRACTOR, AnomalibDetector

_AMPLE_COMPONENTS = 16  # anomalib's default


@dataclass
class Dfkde(AnomalibDetector):
    """A kernel density of the main components of pooled maps."""

    layers: tuple[str, ...] = ("layer3",)
    components: int | None = None  # by default 16, and at most half of the training images

    citation = "Akcay et al., Anomalib, ICIP 2022"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("components")

    def setup(self) -> None:
        from anomalib.models.image.dfkde.torch_model import DfkdeModel

        self.adopt(DfkdeModel(layers=["layer1"], **UNUSED_EXTRACTOR))

    def fit(self, data: oodbench.FitData) -> None:
        if len(data.train) < 3:
            raise oodbench.Skip("a kernel density needs at least 3 images")
        self.embed(data, self.model.memory_bank)
        images = len(self.model.memory_bank[0])
        components = self.components or min(_AMPLE_COMPONENTS, images // 2)
        if components >= images:
            raise ValueError(f"components is {components}, and must be below the {images} training images")
        if self.components is None and components < _AMPLE_COMPONENTS:
            data.note(f"components is {components}, to suit {images} training images.")
        self.model.classifier.n_pca_components = components
        self.model.classifier.pca_model.n_components = components
        self.model.fit()
        self.max_length = self.model.classifier.max_length

    def score(self, batch: oodbench.Batch) -> Tensor:
        """Returns minus the log-density, up to a constant. anomalib's density underflows, which ties far samples."""
        self.given.maps = dict(batch.grids)
        classifier = self.model.classifier
        components = classifier.pca_model.transform(self.model.get_features(batch.images))
        points = classifier.pre_process(components, self.max_length)[0]
        kde = classifier.kde_model
        distances = ((points @ kde.bw_transform)[:, None] - kde.dataset).square().sum(2)
        return -(-distances / 2).logsumexp(1)
