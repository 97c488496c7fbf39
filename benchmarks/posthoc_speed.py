"""Ten post-hoc detectors on CIFAR-10 and its OOD sets: oodbench, pytorch-ood and one plain forward pass.

oodbench starts with no cached features and runs to a finished leaderboard, with intervals and figures. The other two
are handed decoded, normalised tensors and report nothing; so the decoding of oodbench is timed apart.
"""

import argparse
import copy
import os
import resource
import tempfile
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import ConcatDataset, DataLoader, TensorDataset

import oodbench
from common import plan
from oodbench.engine.feed import to_inputs
from oodbench.runner.backbones import Member

NAMES = ["msp", "energy", "maxlogit", "gen", "mahalanobis", "relative_mahalanobis", "knn", "vim", "react", "ash"]
WHOLE_TRAINING_SET = {"data.holdout": 0}
BATCH = 128


def measure(work: Callable[[], Any]) -> tuple[Any, float, int]:
    """The result, the seconds, and how many images entered a network's first convolution."""
    images = 0

    def count(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        nonlocal images
        images += len(inputs[0]) if isinstance(module, nn.Conv2d) and module.in_channels == 3 else 0

    with nn.modules.module.register_module_forward_pre_hook(count):
        start = time.perf_counter()
        return work(), time.perf_counter() - start, images


def plain_pass(model: nn.Module, sets: list[TensorDataset], layout: torch.memory_format) -> None:
    model = copy.deepcopy(model).to(memory_format=layout)
    with torch.no_grad():
        for dataset in sets:
            for images in dataset.tensors[0].split(BATCH):
                model(images.contiguous(memory_format=layout))


def peer(model: Any, train: TensorDataset, test: TensorDataset, ood: dict[str, TensorDataset]) -> pd.DataFrame:
    """pytorch-ood's `fit` for each detector, then `Benchmark.evaluate(cache=True)`."""
    from pytorch_ood import detector as theirs
    from pytorch_ood.benchmark import Benchmark

    class Sets(Benchmark):
        ood_names = list(ood)

        def train_set(self) -> TensorDataset:
            return train

        def test_sets(self, known: bool = True, unknown: bool = True) -> list[Any]:
            return [ConcatDataset([test, outside]) for outside in ood.values()]

    maps = nn.Sequential(model.conv1, model.bn1, nn.ReLU(), model.layer1, model.layer2, model.layer3)
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    features, head = nn.Sequential(maps, pool), nn.Sequential(pool, model.fc)
    detectors = [
        *(kind(model) for kind in (theirs.MaxSoftmax, theirs.EnergyBased, theirs.MaxLogit, theirs.GEN)),
        *(kind(features) for kind in (theirs.Mahalanobis, theirs.RMD, theirs.KNN)),
        theirs.ViM(features, 32, model.fc.weight, model.fc.bias),
        *(kind(maps, head) for kind in (theirs.ReAct, theirs.ASH)),
    ]
    for detector in detectors:
        if detector.requires_fit:
            detector.to("cpu").fit(DataLoader(train, BATCH))
    results = pd.DataFrame(Sets().evaluate(detectors, loader_kwargs={"batch_size": BATCH}, cache=True))
    names = {type(detector).__name__: name for detector, name in zip(detectors, NAMES, strict=True)}
    return results.pivot_table("AUROC", "Detector", "Dataset").rename(index=names)


def main(with_peer: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OODBENCH_CACHE"] = scratch
        (planner, _), decoding, _ = measure(lambda: plan("cifar10_ood", "quick", WHOLE_TRAINING_SET))
        options: dict[str, Any] = {"only": NAMES, "overrides": WHOLE_TRAINING_SET, "device": "cpu", "quiet": True}
        ours, seconds, images = measure(lambda: oodbench.run("cifar10_ood", out=f"{scratch}/run", **options))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"oodbench: {seconds:.1f} s, {images:,} image passes, {memory:.2f} GB; decoding {decoding:.1f} s more")

        fold = planner.folds[0]
        planner.backbones.fetch("resnet20")
        feed = planner.backbones.feed(Member("resnet20", 0), fold)
        network, sets = feed.network.cpu(), {}
        for name, samples in {"train": fold.train, **{name: test.samples for name, test in fold.tests.items()}}.items():
            inputs = (to_inputs(samples.read(), feed.shape, feed.scorer).cpu() - network.mean) / network.std
            labels = torch.tensor(samples.labels) if name in ("train", "test") else torch.full([len(samples)], -1)
            sets[name] = TensorDataset(inputs, labels)
    model = network.module.to(memory_format=torch.contiguous_format)
    for title, layout in (("plain pass", torch.contiguous_format), ("channels-last pass", torch.channels_last)):
        _, took, images = measure(lambda layout=layout: plain_pass(model, list(sets.values()), layout))  # type: ignore[misc]
        print(
            f"{title}: {took:.1f} s, {images:,} image passes; oodbench takes {seconds / took:.2f} times that",
            flush=True,
        )
    print((100 * ours.table()).round(2).to_string(), flush=True)
    if with_peer:
        table, took, images = measure(lambda: peer(model, sets.pop("train"), sets.pop("test"), sets))
        ratios = f"{took / seconds:.1f} times faster, or {took / (seconds + decoding):.1f} with decoding"
        print(f"pytorch-ood: {took:.1f} s, {images:,} image passes; oodbench is {ratios}")
        print("AUROC of oodbench less that of pytorch-ood, in points:")
        print((100 * (ours.table()[table.columns] - table)).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave out pytorch-ood, which takes most of the time")
    main(not parser.parse_args().no_peer)
