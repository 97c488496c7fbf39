"""The one way to import ONNX Runtime. It needs no torch, so scoring with an ONNX file can use it too."""

import os
from types import ModuleType


def import_onnxruntime() -> ModuleType:
    """Returns the module `onnxruntime`, with its usage reports turned off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
