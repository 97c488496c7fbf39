"""A small model of vectors, and ways to look into a guard."""

import torch
from torch import nn

from oodbench.line.onnx.runtime import open_session


def small_net(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(5, 9), nn.BatchNorm1d(9), nn.ReLU(), nn.Linear(9, 3))


def rows(count, seed):
    return torch.randn(count, 5, generator=torch.Generator().manual_seed(seed))


def onnx_outputs(file, **inputs):
    session = open_session(str(file))
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))
