"""A heat map in ONNX operators against `Frame.place`."""

import numpy as np
import pytest
import torch

from oodbench.data.images.framing import Frame
from oodbench.line.onnx import preprocessing
from oodbench.line.onnx.graph import Graph
from oodbench.line.onnx.heat import placed
from oodbench.protocol.schema import Input
from tests.line.onnx.support import RUNTIMES, outputs


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("resize", ["stretch", "crop"])
def test_a_coarse_map_lies_where_the_bundle_puts_it(rows, resize):
    spec = Input(size=(140, 50), resize=resize)
    coarse = np.random.default_rng(rows).random((1, 1, rows, 5), np.float32)
    enlarged = torch.nn.functional.interpolate(torch.from_numpy(coarse), spec.sides, mode="bilinear")[0, 0].numpy()
    graph = Graph()
    picture = preprocessing.picture_of(graph, graph.input("image", np.uint8, ["h", "w", 3]), spec)
    box = preprocessing.frame_box(graph, picture, spec) if resize == "crop" else None
    graph.output("heat", placed(graph, graph("Identity", enlarged[None, None]), box, picture), np.float32, ["h", "w"])
    expected = Frame.of((190, 308), spec).place(enlarged, spec)
    for runtime in RUNTIMES:
        found = outputs(graph.model("test").SerializeToString(), np.zeros((308, 190, 3), np.uint8), runtime)
        assert np.abs(found["heat"] - expected).max() < 1e-3
