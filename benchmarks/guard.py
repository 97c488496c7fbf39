"""Runs the code of docs/guard.md with the ResNet-20 of `cifar10_ood`, and measures its file on unseen images.

    python benchmarks/guard.py

It reads CIFAR-10, SVHN and the checkpoint from the data folder, where `oodbench data cifar10_ood` puts them.
"""

import functools
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset

from oodbench.contract.dataset import Records
from oodbench.data.images.preprocess import open_image
from oodbench.engine.backbones.building import build_network
from oodbench.protocol.schema import Source
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import data_folder, sources_of
from oodbench.stats.thresholds.conformal import Rate
from oodbench_backbones.resnets import CifarResNet

TUTORIAL = Path(__file__).resolve().parents[1] / "docs/guard.md"
OUTLIERS = 1000  # of SVHN's test set


class LocalSet(Dataset[Any]):
    """A set in the data folder, with the arguments of torchvision's CIFAR10."""

    def __init__(self, name: str, _root: str, train: bool, transform: Callable[..., Any], download: bool) -> None:
        sources = sources_of(Registry(), data_folder(), offline=True)
        records = sources.find(Source(dataset=name, split="train" if train else "test"))
        assert isinstance(records, Records)
        self.items = [records.items[position] for position in range(len(records.items))]
        self.labels = records.labels
        self.classes = list(records.classes)
        self.transform = transform

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: int) -> tuple[torch.Tensor, int]:
        return self.transform(open_image(self.items[position])), int(self.labels[position])


def outcomes(session: Any, data: Dataset[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Returns whether the file flags each sample, and whether its prediction is the label."""
    is_bad = []
    is_right = []
    for images, labels in DataLoader(data, 100):
        predictions, bad = session.run(["prediction", "bad"], {"inputs": images.numpy()})
        is_bad.append(bad)
        is_right.append(predictions == labels.numpy())
    return np.concatenate(is_bad), np.concatenate(is_right)


def share(events: np.ndarray) -> str:
    rate = Rate.of(events, np.arange(len(events)))
    low, high = rate.two_sided()
    return f"{rate.value:.1%} ({low:.1%} to {high:.1%}) of {len(events):,}"


def main() -> None:
    os.environ["OODBENCH_DATA"] = str(data_folder().resolve())
    backbone = CifarResNet(depth=20, weights=data_folder() / "checkpoints/cifar10_resnet20.th")
    scope: dict[str, Any] = {"model": build_network(backbone, (3, 32, 32), 10, seed=0).module}
    local_cifar = mock.patch("torchvision.datasets.CIFAR10", functools.partial(LocalSet, "cifar10"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder), local_cifar:
        for code in re.findall("```python\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
            exec(code, scope)
    session = scope["session"]
    print(session.get_modelmeta().custom_metadata_map["card"])
    is_bad, is_right = outcomes(session, scope["unseen"])
    print("Unseen test images that are flagged:", share(is_bad))
    print("Accuracy on all of them:", share(is_right))
    print("Accuracy on those that it accepts:", share(is_right[~is_bad]))
    svhn = LocalSet("svhn", "", False, scope["as_trained"], download=False)
    print("SVHN's images that are flagged:", share(outcomes(session, Subset(svhn, range(OUTLIERS)))[0]))


if __name__ == "__main__":
    main()
