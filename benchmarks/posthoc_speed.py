"""Ten post-hoc detectors on CIFAR-10 and its OOD sets: oodbench, pytorch-ood and one plain forward pass.

Each side starts from the Parquet files, with nothing cached. oodbench runs to a finished leaderboard, with intervals
and figures; the other two decode each image once with Pillow, and report nothing.
"""

import argparse
import copy
import functools
import io
import os
import resource
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pyarrow import parquet
from torch import Tensor, nn
from torch.utils.data import ConcatDataset, DataLoader, TensorDataset

import oodbench
from common import experiment_of, fitter_of
from oodbench.protocol.schema import Source
from oodbench.runs.experiment.backbones import BackboneReplica
from oodbench.runs.experiment.loading import data_folder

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


def peer(model: Any, maps: nn.Module, train: Any, test: Any, ood: dict[str, Any], batch: int = BATCH) -> pd.DataFrame:
    """pytorch-ood's `fit` for each detector, then `Benchmark.evaluate(cache=True)`. `maps` ends before the pooling."""
    from pytorch_ood import detector as theirs
    from pytorch_ood.benchmark import Benchmark

    class Sets(Benchmark):
        ood_names = list(ood)

        def train_set(self) -> TensorDataset:
            return train

        def test_sets(self, known: bool = True, unknown: bool = True) -> list[Any]:
            return [ConcatDataset([test, outside]) for outside in ood.values()]

    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    features, head = nn.Sequential(maps, pool), nn.Sequential(pool, model.fc)
    detectors = [
        *(kind(model) for kind in (theirs.MaxSoftmax, theirs.EnergyBased, theirs.MaxLogit, theirs.GEN)),
        *(kind(features) for kind in (theirs.Mahalanobis, theirs.RMD, theirs.KNN)),
        theirs.ViM(features, model.fc.in_features // 2, model.fc.weight, model.fc.bias),
        *(kind(maps, head) for kind in (theirs.ReAct, theirs.ASH)),
    ]
    for detector in detectors:
        if detector.requires_fit:
            detector.to("cpu").fit(DataLoader(train, batch))
    results = pd.DataFrame(Sets().evaluate(detectors, loader_kwargs={"batch_size": batch}, cache=True))
    names = {type(detector).__name__: name for detector, name in zip(detectors, NAMES, strict=True)}
    return results.pivot_table("AUROC", "Detector", "Dataset").rename(index=names)


def decoded(source: Source, network: Any, labelled: bool) -> TensorDataset:
    """Reads a source as a plain script would: pyarrow, Pillow, and one normalised tensor."""
    files = sorted((data_folder() / str(source.dataset)).glob(f"{source.split}-*.parquet"))
    table = parquet.read_table(files)[: source.limit]
    images = [np.asarray(Image.open(io.BytesIO(row["bytes"])).convert("RGB")) for row in table["image"].to_pylist()]
    inputs = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous() / 255
    labels = torch.tensor(table["label"].to_pylist()) if labelled else torch.full([len(images)], -1)
    return TensorDataset((inputs - network.mean) / network.std, labels)


def main(with_peer: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OODBENCH_CACHE"] = scratch
        options: dict[str, Any] = {"only": NAMES, "overrides": WHOLE_TRAINING_SET, "device": "cpu", "quiet": True}
        ours, seconds, images = measure(lambda: oodbench.run("cifar10_ood", out=f"{scratch}/run", **options))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"oodbench: {seconds:.1f} s, {images:,} image passes, {memory:.2f} GB", flush=True)
        fit_cache = fitter_of(experiment_of("cifar10_ood", "quick", WHOLE_TRAINING_SET), "msp")
        network = fit_cache.backbones.extractor(BackboneReplica("resnet20", 0), fit_cache.plan.folds[0]).network.cpu()
    sources = {key.removeprefix("ood."): source for key, source in fit_cache.plan.protocol.data.sources().items()}
    sets, decoding, _ = measure(
        lambda: {name: decoded(source, network, name in ("train", "test")) for name, source in sources.items()}
    )
    print(f"plain decoding: {decoding:.1f} s")
    model: Any = network.module.to(memory_format=torch.contiguous_format)
    for title, layout in (("plain pass", torch.contiguous_format), ("channels-last pass", torch.channels_last)):
        _, took, images = measure(functools.partial(plain_pass, model, list(sets.values()), layout))
        ratios = f"{seconds / (took + decoding):.2f} times that with its decoding, and {seconds / took:.2f} without"
        print(f"{title}: {took:.1f} s, {images:,} image passes; oodbench takes {ratios}", flush=True)
    print((100 * ours.table()).round(2).to_string(), flush=True)
    if with_peer:
        maps = nn.Sequential(model.conv1, model.bn1, nn.ReLU(), model.layer1, model.layer2, model.layer3)
        table, took, images = measure(lambda: peer(model, maps, sets.pop("train"), sets.pop("test"), sets))
        ratios = f"{(took + decoding) / seconds:.1f} times faster, or {took / seconds:.1f} if only we decode"
        print(f"pytorch-ood: {took:.1f} s, {images:,} image passes; oodbench is {ratios}")
        print("AUROC of oodbench less that of pytorch-ood, in points:")
        print((100 * (ours.table()[table.columns] - table)).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave out pytorch-ood, which takes most of the time")
    main(not parser.parse_args().no_peer)
