"""The trainers' losses against their formulas."""

import torch
from pytorch_ood.loss import LogitNorm as TheirLogitNorm
from pytorch_ood.loss import OutlierExposureLoss
from torch import nn

import oodbench
from oodbench_trainers.losses import LogitNorm, OutlierExposure, RegMixup


def test_the_trainers_losses():
    torch.manual_seed(0)
    model, batch = nn.Linear(4, 3), oodbench.TrainingBatch(torch.randn(6, 4), torch.arange(6) % 3, torch.randn(6, 4))
    logits = model(batch.inputs)
    torch.testing.assert_close(LogitNorm().loss(model, batch), TheirLogitNorm(t=0.04)(logits, batch.labels))
    both = torch.cat([logits, model(batch.outliers)]), torch.cat([batch.labels, torch.full([6], -1)])
    torch.testing.assert_close(OutlierExposure().loss(model, batch), 2 * OutlierExposureLoss(0.5)(*both))
    torch.manual_seed(1)
    share, partners = torch.distributions.Beta(20.0, 20.0).sample(), torch.randperm(6)
    soft, mixed = torch.eye(3)[batch.labels], torch.lerp(batch.inputs[partners], batch.inputs, share)
    targets = torch.cat([soft, torch.lerp(soft[partners], soft, share)])
    torch.manual_seed(1)
    expected = nn.functional.cross_entropy(torch.cat([logits, model(mixed)]), targets)
    torch.testing.assert_close(RegMixup().loss(model, batch), expected)
