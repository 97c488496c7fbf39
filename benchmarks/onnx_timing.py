"""Runs one ONNX file on images in one runtime, and prints JSON. `onnx_beside_anomalib.py` starts it for each file.

It needs only NumPy, Pillow and the runtime, with that runtime's default threads. The peak memory is Linux's.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

# A function from a file's one input to all its outputs, and that input's shape, with None for a side of any length.
Model = tuple[Callable[[np.ndarray], Any], list[int | None]]


def in_onnx_runtime(file: str) -> Model:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    (given,) = session.get_inputs()
    shape = [side if isinstance(side, int) else None for side in given.shape]
    return lambda pixels: session.run(None, {given.name: pixels}), shape


def in_openvino(file: str) -> Model:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    model = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    request = model.create_infer_request()
    shape = [side.get_length() if side.is_static else None for side in model.input().partial_shape]
    return lambda pixels: request.infer([pixels], share_inputs=True, share_outputs=True), shape


RUNTIMES = {"ONNX Runtime": in_onnx_runtime, "OpenVINO": in_openvino}


def judge(model: Model, pixels: np.ndarray) -> tuple[float, bool | None]:
    """Returns the score of decoded pixels, and `bad` for our files. Every output is computed, the heat map too."""
    run, shape = model
    if len(shape) == 3:
        outputs = run(pixels)
        return float(outputs[0]), bool(outputs[2])
    size = (shape[3] or 0, shape[2] or 0)  # anomalib's file takes a batch that is resized and scaled
    resized = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR), np.float32)
    return run(np.ascontiguousarray(resized.transpose(2, 0, 1)[None] / 255))[0].item(), None


def peak_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("model")
    parser.add_argument("images", nargs="+")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="of judging, after which it stops")
    options = parser.parse_args()
    model = RUNTIMES[options.runtime](options.model)
    results = []
    seconds: list[float] = []
    first_verdict_at = 0.0
    for file in options.images:
        pixels = np.asarray(Image.open(file).convert("RGB"))
        start = time.perf_counter()
        results.append(judge(model, pixels))
        seconds.append(time.perf_counter() - start)
        first_verdict_at = first_verdict_at or time.time()
        if sum(seconds[1:]) > options.seconds:
            break
    print(json.dumps({"first": first_verdict_at, "results": results, "seconds": seconds, "bytes": peak_bytes()}))


if __name__ == "__main__":
    main()
