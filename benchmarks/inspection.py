"""anomalib's own PatchCore, PaDiM and AnomalyDINO beside ours, on the same images at the same size.

Each row is a process of its own that goes from a folder in MVTec's layout to a result, with nothing cached but the
weights. anomalib's torch models run without its Engine, which would only add time. Its PatchCore takes time with the
square of the training images, so their number is the most that it is predicted to finish within `--minutes`.

With `--share`, anomalib makes only that share of its coreset's picks and scores only that share of the test images.
Each of those costs as much as the next, so the time of the rest is added. It then has no AUROC.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

RESNET = "resnet18.a1_in1k"
THEIRS = ["patchcore", "padim", "anomaly_dino"]
OURS: dict[str, dict[str, Any]] = {
    "patch_neighbours": {},
    "patchcore": {"backbone": "r18"},
    "padim": {"backbone": "r18"},
    "anomaly_dino": {"params": {"bank": None}},
}
BATCH = 4
CORESET = 0.1


def files_of(folder: Path, count: int) -> tuple[list[Path], list[Path]]:
    return sorted((folder / "train" / "good").iterdir())[:count], sorted((folder / "test").glob("*/*"))


def batches(files: Sequence[Path], size: Sequence[int]) -> Iterator[Any]:
    import torch
    from PIL import Image
    from torchvision.transforms import functional

    for start in range(0, len(files), BATCH):
        images = [functional.resize(Image.open(file).convert("RGB"), size) for file in files[start : start + BATCH]]
        pixels = torch.stack([functional.to_tensor(image) for image in images])
        yield functional.normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def their_model(name: str) -> Any:
    from anomalib.models.image.anomaly_dino.torch_model import AnomalyDINOModel
    from anomalib.models.image.padim.torch_model import PadimModel
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    if name == "patchcore":
        return PatchcoreModel(["layer2", "layer3"], RESNET)
    return PadimModel(RESNET, n_features=100) if name == "padim" else AnomalyDINOModel()


def seconds_of_a_coreset(patches: Any, share: float) -> float:
    """Makes this share of anomalib's picks, and returns the time that all would take after the projection."""
    from anomalib.models.components import KCenterGreedy

    starts = []

    class Timed(KCenterGreedy):
        def update_distances(self, cluster_center: Any) -> None:
            starts.append(time.perf_counter())
            super().update_distances(cluster_center)

    Timed(patches, CORESET * share).sample_coreset()
    return (time.perf_counter() - starts[0]) / len(starts) * CORESET * len(patches)


def their_fit(name: str, model: Any, share: float) -> float:
    """Fits the model on the patches that it has stored. Returns the seconds that `share` has spared."""
    import torch

    if name != "patchcore":
        model.fit()
        return 0
    if share == 1:
        model.subsample_embedding(CORESET)
        return 0
    patches = torch.vstack(model.embedding_store)
    model.embedding_store.clear()
    model.memory_bank = patches[: int(CORESET * len(patches))].clone()  # its search's time depends on the size alone
    return (1 - share) * seconds_of_a_coreset(patches, share)


def theirs(name: str, folder: Path, count: int, size: Sequence[int], share: float) -> dict[str, float]:
    import torch
    from sklearn.metrics import roc_auc_score

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    train, test = files_of(folder, count)
    model = their_model(name).train()
    scores = []
    for batch in batches(train, size):
        model(batch)
    start = time.perf_counter()
    spared = their_fit(name, model, share)
    fit = time.perf_counter() - start + spared
    model.eval()
    scored = test[: BATCH * math.ceil(share * len(test) / BATCH)]
    testing_since = time.perf_counter()
    for batch in batches(scored, size):
        scores += model(batch).pred_score.flatten().tolist()
    spared += (time.perf_counter() - testing_since) * (len(test) / len(scored) - 1)
    auroc = roc_auc_score([file.parent.name != "good" for file in test], scores) if share == 1 else math.nan
    return {"AUROC": 100 * auroc, "fit, s": fit, "spared, s": spared}


def ours(name: str, folder: Path, count: int, size: Sequence[int]) -> dict[str, float]:
    import oodbench

    train, test = files_of(folder, count)
    rows = [f"{file},good,train" for file in train]
    rows += [f"{file},{'good' if file.parent.name == 'good' else 'bad'},test" for file in test]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OODBENCH_CACHE"] = scratch
        (table := Path(scratch, "labels.csv")).write_text("\n".join(["file,label,split", *rows]), "utf-8")
        protocol = {
            "version": 1,
            "input": {"size": size, "resize": "stretch"},
            "data": {"table": {"path": str(table), "good": "good", "split": "split"}, "holdout": 0},
            "backbones": {"r18": {"use": "timm", "model": RESNET}},
            "detectors": [{"use": name, **OURS[name]}],
        }
        result = oodbench.run(protocol, out=Path(scratch, "run"), device="cpu", quiet=True)
    return {"AUROC": 100 * result.table().iloc[0, 0], "fit, s": result.cells.iloc[0]["fit_seconds"]}


def most_images(folder: Path, size: Sequence[int], minutes: float) -> int:
    """Times anomalib's coreset on a little of the patches of 24 images, and scales that up."""
    import torch

    pilot = 24
    patches = torch.randn(pilot * math.ceil(size[0] / 8) * math.ceil(size[1] / 8), 384)
    whole = seconds_of_a_coreset(patches, 0.02)
    fitting = int(pilot * math.sqrt(0.8 * 60 * minutes / whole))  # a fifth of the time is left for scoring
    return max(2, min(fitting, len(files_of(folder, 10**9)[0])))


def in_a_process(side: str, name: str, count: int) -> dict[str, Any]:
    start = time.perf_counter()
    command = [sys.executable, *sys.argv, "--images", str(count), "--row", side, name]
    printed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=True).stdout
    row = json.loads(printed.splitlines()[-1])
    seconds = time.perf_counter() - start + row.pop("spared, s", 0)
    return {"library": side, "detector": name, **row, "folder to result, s": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one category in MVTec's layout")
    parser.add_argument("--size", type=int, nargs=2, default=[336, 504], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--images", type=int, help="train on this many, whatever the time")
    parser.add_argument("--share", type=float, default=1, help="of anomalib's picks and test images, such as 0.05")
    parser.add_argument("--only", nargs="+", choices=list(OURS), default=list(OURS), help="these methods alone")
    parser.add_argument("--row", nargs=2, metavar=("LIBRARY", "DETECTOR"), help="run only this, and print JSON")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if options.row:
        side, name = options.row
        task = (name, folder, options.images, options.size)
        row = ours(*task) if side == "oodbench" else theirs(*task, options.share)
        peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
        print(json.dumps(row | {"peak GB": int(peak.split()[1]) * 1024 / 1e9}))
        return
    import pandas as pd

    count = options.images or most_images(folder, options.size, options.minutes)
    print(f"{count} training images at {options.size[1]}×{options.size[0]}", flush=True)
    rows = []
    for side, names in (("oodbench", OURS), ("anomalib", THEIRS)):
        for name in [name for name in names if name in options.only]:
            rows.append(in_a_process(side, name, count))
            print(rows[-1], flush=True)
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
