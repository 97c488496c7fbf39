"""Running an ONNX file, and comparing it with a verdict of the bundle."""

import os

import numpy as np


def in_onnx_runtime(file, inputs):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    session = onnxruntime.InferenceSession(file)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def in_openvino(file, inputs):
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = core.compile_model(core.read_model(file), "CPU", settings)
    values = model(inputs)
    return {name: values[name] for output in model.outputs for name in output.names if not name[-1].isdigit()}


RUNTIMES = [in_onnx_runtime, in_openvino]


def outputs(file, image, runtime=in_onnx_runtime, **more):
    """Runs an ONNX file on one image, and returns its outputs by name."""
    return runtime(file, {"image": np.asarray(image), **more})


def assert_alike(found, verdict, spread):
    difference = abs(found["score"] - verdict.score)
    assert difference <= 0.02 * spread + 1e-5 * abs(verdict.score), (difference, verdict.score)
    assert (bool(found["bad"]), bool(found["frame_ok"])) == (verdict.verdict != "good", not verdict.error)
    if verdict.heat is not None:
        assert np.abs(found["heat"] - verdict.original_heat).max() <= 0.05 * np.ptp(verdict.heat)
