"""Times one ONNX file on a folder's test images, and prints JSON. `onnx_beside_anomalib.py` runs it for each file.

It needs only ONNX Runtime, NumPy and Pillow, so it also runs in an environment without torch.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image


def judge(session: onnxruntime.InferenceSession, image: Image.Image) -> list[float]:
    """Returns the score, and for our files `bad` and `frame_ok`. Every output is computed."""
    (given,) = session.get_inputs()
    if given.name == "image":
        score, _, bad, _, frame_ok = session.run(None, {"image": np.asarray(image)})[:5]
        return [float(score), float(bad), float(frame_ok)]
    resized = np.asarray(image.resize(given.shape[:1:-1], Image.Resampling.BILINEAR), np.float32)
    return [session.run(None, {given.name: resized.transpose(2, 0, 1)[None] / 255})[0].item()]


def main() -> None:
    model, *files = sys.argv[1:]
    session, results, seconds, first = onnxruntime.InferenceSession(model), [], [], 0.0
    for file in files:
        image = Image.open(file).convert("RGB")
        start = time.perf_counter()
        results.append(judge(session, image))
        seconds.append(time.perf_counter() - start)
        first = first or time.time()
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps({"first": first, "results": results, "seconds": seconds, "bytes": int(peak.split()[1]) * 1024}))


if __name__ == "__main__":
    main()
