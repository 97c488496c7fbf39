"""The preprocessing in ONNX operators against Pillow's."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from oodbench.data.images import preprocess
from oodbench.data.images.framing import Frame
from oodbench.line.onnx import preprocessing
from oodbench.line.onnx.graph import Graph
from oodbench.protocol.schema import Input
from tests.line.onnx.support import RUNTIMES, outputs


def resize_width_first(image, size, method, box=None, resize=Image.Image.resize):
    """Fixes the order of the axes, which depends on Pillow's version and matters where a filter overshoots."""
    if method in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR):
        return resize(image, size, method, box)
    left, top, right, bottom = box or (0, 0, *image.size)
    narrow = resize(image, (size[0], image.height), method, (left, 0, right, image.height))
    return resize(narrow, size, method, (0, top, size[0], bottom))


sides = st.tuples(st.integers(1, 70), st.integers(1, 70))


@given(
    sides,
    sides,
    st.sampled_from(["nearest", "bilinear", "bicubic", "lanczos"]),
    st.sampled_from(["stretch", "crop", "resize_to", "box"]),
    st.sampled_from([1, 3]),
    st.booleans(),
)
@example((1, 20), (3, 70), "lanczos", "stretch", 3, True)
@example((1, 20), (3, 70), "bicubic", "stretch", 3, True)
def test_preprocessing_is_pillows(size, target, interpolation, how, channels, quick):
    keys = {"resize_to": max(target) + 5} if how == "resize_to" else {"resize": how.replace("box", "stretch")}
    spec, graph = Input(size=target, interpolation=interpolation, channels=channels, **keys), Graph()
    pixels = np.random.default_rng(size).integers(0, 256, (*size, 3), dtype=np.uint8)
    picture = preprocessing.picture_of(graph, graph.input("image", np.uint8, ["h", "w", 3]), spec)
    if how == "box":
        item = preprocess.Region(pixels, [0.125, 0.25, 0.625, 1], 0.1)
        box = preprocessing.padded_box(graph, picture, graph("Identity", item.box), graph("Identity", item.pad))
        result = preprocessing.cut(graph, picture, box, spec)
    else:
        item, result = pixels, preprocessing.at_input_size(graph, picture.pixels, spec, quick)
    graph.output("pixels", result, np.uint8, ["a", "b", channels])
    graph.output("box", preprocessing.frame_box(graph, picture, spec), np.float64, [4])
    with mock.patch.object(Image.Image, "resize", resize_width_first):
        expected = preprocess.prepare(item, spec).astype(int)
    # OpenVINO lacks float64, which decides the nearest pixel where two are equally near.
    for runtime in RUNTIMES[:1] if interpolation == "nearest" else RUNTIMES:
        found = outputs(graph.model("test").SerializeToString(), pixels, runtime)
        assert np.abs(found["pixels"].transpose(2, 0, 1) - expected).max() <= 2, runtime
        assert found["box"] == pytest.approx(Frame.of(size[::-1], spec).box, abs=1e-4)
