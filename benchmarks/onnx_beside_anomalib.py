"""Our ONNX files beside anomalib's PatchCore, in ONNX Runtime and OpenVINO: latency, memory, start-up and AUROC.

`make` writes the files that `--out` lacks, and scores the test images with them. `time` needs an idle machine, and
takes any other .onnx file in `--out` too. It stops each file after `--seconds`, and then has its AUROC from `make`.
To score and time in one pass, use `make --no-scores` and `time --seconds inf`.

Ours have the protocol that `init` drafts with no options, as in the suite. anomalib's has its defaults: Wide ResNet-50
at 256×256 px. Only its coreset is chosen by our code, which follows the same greedy rule in a minute and not in an
hour; its size, and so its speed, is unchanged.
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
from sklearn.metrics import roc_auc_score

from inspection import batches, files_of
from onnx_timing import RUNTIMES

THEIRS = "anomalib_patchcore"
SIDE = 256
STARTS = 3  # of which the median first verdict is given


def oodbench(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "oodbench", *map(str, arguments)], check=True)


def make_ours(row: str, folder: Path, out: Path, with_int8: bool) -> None:
    wanted: dict[Path, list[str]] = {out / f"{row}.onnx": []}
    if with_int8:
        wanted[out / f"{row}_int8.onnx"] = ["--int8"]
    missing = {file: options for file, options in wanted.items() if not file.exists()}
    if not missing:
        return
    protocol = out / "protocol.yaml"
    if not protocol.exists():
        oodbench("init", folder, "--out", protocol)
    oodbench("run", protocol, "--only", row, "--out", out / row, "--device", "cpu")
    for file, options in missing.items():
        oodbench("export", out / row, row, "--out", file, "--device", "cpu", *options)


def make_theirs(folder: Path, out: Path) -> None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import torch
    from anomalib.models import Patchcore

    from oodbench_anomaly.coreset import projected_coreset

    torch.manual_seed(0)
    module = Patchcore(backbone="wide_resnet50_2", post_processor=False, evaluator=False, visualizer=False)
    model = module.model.train()
    with torch.no_grad():
        for batch in batches(files_of(folder, sys.maxsize)[0], [SIDE, SIDE]):
            model(batch)
        patches = torch.cat(model.embedding_store)
        model.embedding_store.clear()
        model.memory_bank = projected_coreset(patches, len(patches) // 10, 128)
    file = module.to_onnx(out, THEIRS, (SIDE, SIDE), opset_version=18, dynamic_shapes=None, external_data=False)
    file.replace(out / f"{THEIRS}.onnx")


def run(python: str, runtime: str, model: Path, images: Sequence[Path], seconds: float = math.inf) -> dict[str, Any]:
    """Runs the file in a process of its own. `first` is the seconds from its start to its first verdict."""
    script = Path(__file__).with_name("onnx_timing.py")
    command = [python, script, runtime, model, *images, "--seconds", seconds]
    start = time.time()
    found = json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)
    return found | {"first": found["first"] - start}


def results_file(model: Path, runtime: str) -> Path:
    """Returns where the score and `bad` of every test image are kept. A new file gets another place."""
    return model.with_name(f"{model.stem}-{model.stat().st_mtime_ns}-{runtime.replace(' ', '')}.json")


def kept_results(model: Path, runtime: str) -> list[list[Any]] | None:
    file = results_file(model, runtime)
    return json.loads(file.read_text()) if file.exists() else None


def input_size(model: Path) -> str:
    if model.stem == THEIRS:
        return f"{SIDE}×{SIDE}"
    import onnx

    metadata = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    height, width = np.broadcast_to(json.loads(metadata["oodbench"])["input"]["size"], 2)
    return f"{width}×{height}"


def measure(python: str, runtime: str, model: Path, images: Sequence[Path], seconds: float) -> dict[str, Any]:
    """Returns one row of the table."""
    found = run(python, runtime, model, images, seconds)
    if len(found["results"]) == len(images):
        results_file(model, runtime).write_text(json.dumps(found["results"]))
    results = kept_results(model, runtime)
    is_bad = [image.parent.name != "good" for image in images]
    starts = [found["first"], *(run(python, runtime, model, images[:1])["first"] for _ in range(STARTS - 1))]
    median, slow = 1000 * np.quantile(found["seconds"][1:], [0.5, 0.99])
    return {
        "runtime": runtime,
        "file": model.stem,
        "input": input_size(model),
        "AUROC": 100 * roc_auc_score(is_bad, [score for score, _ in results]) if results else math.nan,
        "median, ms": median,
        "99th, ms": slow,
        "images timed": len(found["seconds"]) - 1,
        "peak MB": found["bytes"] / 1e6,
        "first verdict, s": statistics.median(starts),
        "file MB": model.stat().st_size / 1e6,
    }


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    """Adds how many times faster and smaller each file is than anomalib's in the same runtime."""
    table = pd.DataFrame(rows)
    theirs = table[table["file"] == THEIRS].set_index("runtime")
    for column, title in (("median, ms", "× median"), ("99th, ms", "× 99th"), ("peak MB", "× memory")):
        table[title] = table["runtime"].map(theirs[column]) / table[column]
    print(table.round(2).to_string(index=False))


def print_agreement(model: Path) -> None:
    """Says how far the runtimes differ on one of our files."""
    one, other = (kept_results(model, runtime) for runtime in RUNTIMES)
    if one and other and model.stem != THEIRS:
        in_score, in_verdict = np.abs(np.array(one, float) - np.array(other, float)).T
        print(
            f"{model.stem}: the runtimes differ on {in_verdict.sum():.0f} of {len(one)} verdicts, "
            f"and by at most {in_score.max():.2g} in a score."
        )


def make(options: argparse.Namespace, images: Sequence[Path]) -> None:
    folder = options.folder.resolve()
    out = options.out
    out.mkdir(parents=True, exist_ok=True)
    make_ours("patch_fast", folder, out, with_int8=True)
    make_ours("patch_ensemble", folder, out, with_int8=False)
    if not (out / f"{THEIRS}.onnx").exists():
        make_theirs(folder, out)
    if options.no_scores:
        return
    for model in sorted(out.glob("*.onnx")):
        for runtime in RUNTIMES:
            if not kept_results(model, runtime):
                results = run(options.python, runtime, model, images)["results"]
                results_file(model, runtime).write_text(json.dumps(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["make", "time"])
    parser.add_argument("folder", type=Path, help="one category in MVTec's layout")
    parser.add_argument("--out", type=Path, default=Path("runs/onnx"))
    parser.add_argument("--python", default=sys.executable, help="of an environment with both runtimes and Pillow")
    parser.add_argument("--no-scores", action="store_true", help="make: only write the files")
    parser.add_argument("--seconds", type=float, default=25, help="time: the most for one file in one runtime")
    options = parser.parse_args()
    images = files_of(options.folder, 0)[1]
    if options.step == "make":
        make(options, images)
        return
    if not (options.out / f"{THEIRS}.onnx").exists():
        parser.error(f"{options.out} has no {THEIRS}.onnx. Run `make` first.")
    models = sorted(options.out.glob("*.onnx"))
    print_table([measure(options.python, one, model, images, options.seconds) for one in RUNTIMES for model in models])
    for model in models:
        print_agreement(model)


if __name__ == "__main__":
    main()
