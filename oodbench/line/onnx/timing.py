"""Times the ONNX file that a fit would be exported as, for `init --cycle-ms`."""

from pathlib import Path

import numpy as np

from oodbench.contract.members import all_needs
from oodbench.data.images import preprocess
from oodbench.engine.fitted import Fitted
from oodbench.engine.latency import median_seconds
from oodbench.line.bundle.record import TableSettings
from oodbench.line.judging.decoding import PartDecoder
from oodbench.line.judging.frame_check import fit_frame_check
from oodbench.line.onnx.runtime import open_session, pixel_type
from oodbench.line.onnx.scoring import scoring_graph
from oodbench.line.onnx.verdicts import without_verdict
from oodbench.protocol.schema import Input

CALLS = 21
BUDGET = 3.0  # seconds


def time_export(fitted: Fitted, inputs: Input, image: Path) -> float:
    """Returns the median milliseconds from the whole image's decoded pixels to its score, heat map and frame check."""
    frame_check = fit_frame_check([image], inputs, boxed=False)
    reads_meta = "meta" in all_needs(fitted.detector)
    decoder = PartDecoder(inputs, fitted.problem, TableSettings(), reads_meta, frame_check, None, None)
    graph = without_verdict(scoring_graph(fitted, decoder))
    session = open_session(graph.model("trial").SerializeToString())
    pixels: np.ndarray = np.asarray(preprocess.open_image(image, inputs).convert("RGB"), pixel_type(inputs))
    return 1000 * median_seconds(lambda: session.run(None, {"image": pixels}), BUDGET, CALLS, under_load=True)
