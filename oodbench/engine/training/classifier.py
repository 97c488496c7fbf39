"""Trains a backbone as a classifier."""

import dataclasses
import math

import torch
from torch import Tensor

from oodbench.contract.augment import augment
from oodbench.contract.backbone import Backbone
from oodbench.contract.fitting import FitData, Training
from oodbench.contract.trainer import Trainer, TrainingBatch
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.backbones.network import Network


def train_classifier(network: Network, backbone: Backbone, data: FitData, accelerator: Accelerator) -> None:
    """Minimises the loss of the backbone's trainer, and keeps the weights with the best accuracy on the holdout."""
    forward = accelerator.accelerate(network)
    trainer = backbone.trained_by or Trainer()
    training = backbone.training
    pools = [len(data.train)]
    if "outliers" in trainer.uses:
        pools += [len(data.outliers)] * trainer.outlier_ratio()
        training = _with_outliers(training, len(data.train), trainer.outlier_ratio())

    def loss(indices: Tensor, *outlier_indices: Tensor) -> Tensor:
        batch = data.train.take(indices)
        inputs = augment(batch.inputs, backbone.flip, backbone.shift)
        outliers = inputs[:0]
        if outlier_indices:
            outliers = augment(data.outliers.take(torch.cat(outlier_indices)).inputs, backbone.flip, backbone.shift)
        return trainer.loss(forward, TrainingBatch(inputs, batch.labels, outliers))

    def accuracy() -> float:
        return data.holdout.map(lambda batch: forward(batch.inputs).argmax(1) == batch.labels).float().mean().item()

    data.optimize(network, loss, tuple(pools), training, accuracy if len(data.holdout) else None)


def _with_outliers(training: Training, count: int, ratio: int) -> Training:
    """The outliers come on top of `batch_size`, and an epoch stays one pass over the in-distribution samples."""
    size = min(training.batch_size, count)
    steps = training.steps or math.ceil(training.epochs * count / size)
    return dataclasses.replace(training, steps=steps, batch_size=size * (1 + ratio))
