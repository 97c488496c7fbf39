"""Running an ONNX file, and comparing it with a verdict of the bundle."""

import os

import numpy as np
import pytest


def outputs(file, image, **more):
    """Runs an ONNX file on one image, and returns its outputs by name."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    session = onnxruntime.InferenceSession(file)
    values = session.run(None, {"image": np.asarray(image), **more})
    return dict(zip([output.name for output in session.get_outputs()], values, strict=True))


def assert_alike(found, verdict, spread):
    assert found["score"] == pytest.approx(verdict.score, abs=0.02 * spread + 1e-5 * abs(verdict.score))
    assert (bool(found["bad"]), bool(found["frame_ok"])) == (verdict.verdict != "good", not verdict.error)
    if verdict.heat is not None:
        assert np.abs(found["heat"] - verdict.original_heat).max() <= 0.05 * np.ptp(verdict.heat)
