"""Our ONNX files beside anomalib's exports of PatchCore and PaDiM: start-up, latency, memory and AUROC.

The files are made once in `--out`; any other .onnx file there is timed too. anomalib's models have their defaults,
at 256×256 px, and ours get as many pixels. Only anomalib's coreset is chosen by our code, which follows the same
greedy rule in seconds and not in an hour; its size, and so its speed, is unchanged.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

import oodbench
from inspection import RESNET, batches, files_of

SIDE = 256
STARTS = 5
OURS = ["patch_gaussian", "patch_neighbours"]
THEIRS = {"patchcore": "wide_resnet50_2", "patchcore_resnet18": RESNET, "padim": RESNET}


def export_ours(folder: Path, out: Path) -> None:
    width, height = Image.open(files_of(folder, 1)[0][0]).size
    size = [14 * round(side * SIDE / math.sqrt(width * height) / 14) for side in (height, width)]
    protocol = {
        "version": 1,
        "input": {"size": size, "resize": "stretch"},
        "data": {"table": {"path": str(folder), "good": "good", "split": "split"}, "holdout": 0.15},
        "detectors": OURS,
    }
    oodbench.run(protocol, out=out / "run", device="cpu")
    for name in OURS:
        oodbench.export(out / "run", name, out / f"{name}.onnx", device="cpu")


def export_theirs(name: str, folder: Path, out: Path) -> None:
    import torch
    from anomalib.models import Padim, Patchcore

    from oodbench_anomaly.coreset import projected_coreset

    torch.manual_seed(0)
    options = {"backbone": THEIRS[name], "post_processor": False, "evaluator": False, "visualizer": False}
    module = Padim(n_features=100, **options) if name == "padim" else Patchcore(**options)
    model = module.model.train()
    with torch.no_grad():
        for batch in batches(files_of(folder, 10**9)[0], [SIDE, SIDE]):
            model(batch)
        if name == "padim":
            model.fit()
        else:
            patches = torch.cat(model.embedding_store)
            model.embedding_store.clear()
            model.memory_bank = projected_coreset(patches, len(patches) // 10, 128)
    file = module.to_onnx(out, name, (SIDE, SIDE), opset_version=18, dynamic_shapes=None, external_data=False)
    file.replace(out / f"anomalib_{name}.onnx")


def timed(python: str, model: Path, files: Sequence[Path]) -> dict[str, Any]:
    start = time.time()
    command = [python, str(Path(__file__).with_name("onnx_timing.py")), str(model), *map(str, files)]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return found | {"first": found["first"] - start}


def measure(python: str, model: Path, files: Sequence[Path]) -> dict[str, Any]:
    """Returns the file's row of the table, and writes its result for each image beside it."""
    found = timed(python, model, files)
    model.with_suffix(".json").write_text(json.dumps(dict(zip(map(str, files), found["results"], strict=True))))
    median, slow = 1000 * np.quantile(found["seconds"][1:], [0.5, 0.99])
    is_bad, scores = [file.parent.name != "good" for file in files], [result[0] for result in found["results"]]
    return {
        "file": model.stem,
        "AUROC": 100 * roc_auc_score(is_bad, scores),
        "first verdict, s": statistics.median(timed(python, model, files[:1])["first"] for _ in range(STARTS)),
        "median, ms": median,
        "99th percentile, ms": slow,
        "peak MB": found["bytes"] / 1e6,
        "file MB": model.stat().st_size / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one category in MVTec's layout")
    parser.add_argument("--out", type=Path, default=Path("runs/onnx"))
    parser.add_argument("--python", default=sys.executable, help="of an environment with onnxruntime and pillow")
    parser.add_argument("--export-only", action="store_true")
    options = parser.parse_args()
    folder, out = options.folder.resolve(), options.out
    if not all((out / f"{name}.onnx").exists() for name in OURS):
        export_ours(folder, out)
    for name in THEIRS:
        if not (out / f"anomalib_{name}.onnx").exists():
            export_theirs(name, folder, out)
    if not options.export_only:
        rows = [measure(options.python, model, files_of(folder, 0)[1]) for model in sorted(out.glob("*.onnx"))]
        print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
