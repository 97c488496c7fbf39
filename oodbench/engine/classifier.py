"""Trains a backbone as a classifier."""

from torch import Tensor
from torch.nn import functional

from oodbench.contract.augment import augment
from oodbench.contract.backbone import Backbone
from oodbench.contract.fitting import FitData
from oodbench.engine.network import Network
from oodbench.engine.scorer import Scorer


def train_classifier(network: Network, backbone: Backbone, data: FitData, scorer: Scorer) -> None:
    """Cross-entropy, keeping the weights with the best accuracy on the holdout."""
    forward = scorer.accelerate(network)

    def loss(indices: Tensor) -> Tensor:
        batch = data.train.take(indices)
        return functional.cross_entropy(forward(augment(batch.inputs, backbone.flip, backbone.shift)), batch.labels)

    def accuracy() -> float:
        return data.holdout.map(lambda batch: forward(batch.inputs).argmax(1) == batch.labels).float().mean().item()

    data.optimize(network, loss, len(data.train), backbone.training, accuracy if len(data.holdout) else None)
