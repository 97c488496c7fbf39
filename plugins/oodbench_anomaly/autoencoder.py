"""A convolutional autoencoder."""

import itertools
import math
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

import oodbench


@dataclass
class Autoencoder(oodbench.Detector):
    """The mean squared error of reconstruction through a narrow code."""

    latent: int = 128
    widths: tuple[int, ...] = (32, 64, 128, 256)  # each halves the height and width
    training: oodbench.Training = oodbench.Training(epochs=100, batch_size=32, validations=1)

    needs = {"images"}
    citation = "Bergmann et al., MVTec AD, CVPR 2019"

    def __post_init__(self) -> None:
        self.require_positive("latent")
        if not self.widths or min(self.widths) < 1:
            raise ValueError(f"widths must be above 0, not {list(self.widths)}")

    def setup(self) -> None:
        channels, height, width = self.context.shape
        steps = list(itertools.pairwise([channels, *self.widths]))
        stride = 2 ** len(steps)
        code = (self.widths[-1], math.ceil(height / stride), math.ceil(width / stride))
        self.network = nn.Sequential(
            *(nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.LeakyReLU(0.2)) for before, after in steps),
            nn.Flatten(),
            nn.Linear(math.prod(code), self.latent),
            nn.Linear(self.latent, math.prod(code)),
            nn.Unflatten(1, code),
            *(nn.Sequential(nn.LeakyReLU(0.2), nn.ConvTranspose2d(b, a, 4, 2, 1)) for a, b in reversed(steps)),
        )
        self.reconstruct = self.context.accelerate(self.network)

    def fit(self, data: oodbench.FitData) -> None:
        def loss(indices: Tensor) -> Tensor:
            return self.errors(data.train.take(indices).images).mean()

        data.optimize(self.network, loss, len(data.train), self.training)

    def errors(self, images: Tensor) -> Tensor:
        """Returns each pixel's squared error. The reconstruction is cropped, as its sides were rounded up."""
        centred = images - 0.5
        height, width = images.shape[2:]
        return (self.reconstruct(centred)[..., :height, :width] - centred).square().mean(1)

    def score(self, batch: oodbench.Batch) -> oodbench.Scores:
        errors = self.errors(batch.images)
        return oodbench.Scores(errors.mean((1, 2)), functional.avg_pool2d(errors, 5, 1, 2, count_include_pad=False))
