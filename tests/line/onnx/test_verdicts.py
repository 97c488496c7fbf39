"""An ONNX file with a threshold for each variant."""

import numpy as np
import pytest

from tests.line.onnx.support import RUNTIMES, outputs
from tests.support.line import export, load
from tests.support.products import product, run_products


def test_each_variant_has_its_threshold_in_the_graph_and_at_the_station():
    run_products()
    names = list(export("brightest", "b.ood", onnx="b.onnx", review=0.2)["variants"])
    file = load("b.onnx")
    frames = {"smooth": product("smooth", 900, spot=25), "rough": product("rough", 900), "trial": product("trial", 900)}
    verdicts = list(file.stream(frames.values()))
    assert [verdict.variant for verdict in verdicts] == list(frames)
    assert [verdict.verdict for verdict in verdicts] == load("b.ood").score(frames.values())["verdict"].tolist()
    assert (verdicts[0].verdict, verdicts[2].verdict) == ("bad", "error")
    assert verdicts[0].score < verdicts[1].score < verdicts[1].threshold  # so no one threshold would do
    assert file.record.variants["smooth"].recognised > 0

    for runtime in RUNTIMES:
        for verdict, frame in zip(verdicts, frames.values(), strict=True):
            found = outputs("b.onnx", frame, runtime, variant=np.array(names.index(verdict.variant)))
            assert bool(found["bad"]) == (verdict.verdict in ("bad", "error"))
            assert bool(found["review"]) == (verdict.verdict == "review")
            assert verdict.error or found["p_value"] == pytest.approx(verdict.p_value)
        for unknown in (-1, len(names)):
            found = outputs("b.onnx", frames["rough"], runtime, variant=np.array(unknown))
            assert (bool(found["bad"]), bool(found["frame_ok"])) == (True, False)
