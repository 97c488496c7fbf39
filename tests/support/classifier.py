"""The `toy` protocol's stripes as tensors, and a small network that classifies them."""

import numpy as np
import torch
from torch import nn


def images_of(name):
    """Returns the images of one of the protocol's files, and their labels as indices of logits."""
    arrays = np.load(f"{name}.npz")
    return torch.tensor(arrays["images"][:, None]) / 255, torch.tensor(arrays["labels"] // 2)


def trained_classifier():
    torch.manual_seed(1)
    stages = nn.Sequential(nn.Conv2d(1, 6, 3), nn.Softplus()), nn.Sequential(nn.Conv2d(6, 12, 6), nn.Softplus())
    model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(12, 3))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    images, labels = images_of("train")
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
        optimizer.step()
    assert (model(images).argmax(1) == labels).all()
    return model.eval()
