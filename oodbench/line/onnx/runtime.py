"""Runs an ONNX file in ONNX Runtime. Like all that scoring with such a file needs, it imports no torch."""

from pathlib import Path
from typing import Any

import numpy as np

from oodbench.cores import usable_cores
from oodbench.engine.onnx_runtime import import_onnxruntime
from oodbench.protocol.schema import Input

_FATAL = 4  # the least severity that is logged. Errors are raised


def open_session(model: Path | bytes) -> Any:
    """Returns a session on the CPU. Its threads sleep while they wait, since spinning ones starve a busy machine."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL
    options.intra_op_num_threads = usable_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def pixel_type(spec: Input) -> type:
    """Returns the type of the pixels that the file takes."""
    return np.uint16 if spec.bits or spec.range else np.uint8
