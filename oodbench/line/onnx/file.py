"""Checks a detector's graph against the bundle in ONNX Runtime, and writes it with its threshold and card."""

import functools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from oodbench import progress
from oodbench.data.images import image_files, levels, preprocess
from oodbench.engine.accelerator import Accelerator
from oodbench.errors import InputError, describe
from oodbench.files.atomic import atomic
from oodbench.files.outputs import OutputType
from oodbench.line.bundle import card
from oodbench.line.bundle.record import BundleRecord, OnnxRecord, ThresholdRecord
from oodbench.line.bundle.saving import load_fitted
from oodbench.line.judging.decoding import PartDecoder, indices_of
from oodbench.line.judging.inputs import Part
from oodbench.line.onnx.graph import PRODUCER
from oodbench.line.onnx.preprocessing import pixel_type
from oodbench.line.onnx.scoring import ScoringGraph, scoring_graph
from oodbench.protocol.schema import Input
from oodbench.registry import Registry

MANIFEST_KEY = "oodbench"  # in the file's metadata
CARD_KEY = "card"
MODEL_KEY = "model"
MOST_BYTES = 2_000_000_000  # protobuf's limit for one file

# The file resizes within three grey levels of Pillow, so it is close to the bundle, and not the same to rounding.
SLACK = 0.5  # standard deviations of the scores, by which the file's may differ from the bundle's in root mean square
ROUNDING = 1e-4  # of the largest score, on top of that, for scores that hardly vary


def _was_exported_here(file: Path) -> bool:
    try:
        return onnx.load(file, load_external_data=False).producer_name == PRODUCER
    except Exception:
        return False


ONNX_FILE = OutputType("an ONNX file from oodbench", _was_exported_here)


def check_convertible(name: str, spec: Input, needs_locator: bool, has_variants: bool) -> None:
    """Refuses what the protocol alone shows to be beyond an ONNX file, before any work is done."""
    if not spec.sample_kind.is_image:
        raise _refusal(name, f"its samples are of the kind {spec.kind}, and the file takes an image")
    if needs_locator:
        raise _refusal(name, "it needs its locator, which runs in a process of its own")
    if has_variants:
        raise _refusal(name, "the file has one threshold, and data.table.variant gives each product its own")


class OnnxFile:
    """The graph of the bundle that is being put together in `folder`. Use `compare`, and then `write`, once."""

    def __init__(self, record: BundleRecord, registry: Registry, folder: Path) -> None:
        self._name = record.name
        check_convertible(record.name, record.input, record.locator is not None, bool(record.variants))
        fitted = load_fitted(record, registry, folder, Accelerator("cpu", "float32"))
        self._decoder = PartDecoder.of(record, fitted, folder)
        progress.say(f"Converting {record.name}")
        try:
            self._scoring = scoring_graph(fitted, self._decoder)
        except InputError as error:
            raise _refusal(record.name, str(error)) from error
        graph = self._scoring.graph
        if sum(constant.ByteSize() for constant in graph.constants) > MOST_BYTES:
            raise _refusal(record.name, "its weights are above the 2 GB that one file can hold")
        graph.output("score", self._scoring.score, np.float64, [], "Higher is more anomalous")

    def scores(self, parts: Iterable[Part], count: int) -> np.ndarray:
        """Returns the graph's own scores for `count` whole images."""
        scores = []
        with progress.task("checking the ONNX file", count) as advance:
            for part in parts:
                inputs = self._inputs(part)
                try:
                    scores.append(float(self._session.run(["score"], inputs)[0]))
                except Exception as error:
                    raise _refusal(self._name, f"ONNX Runtime cannot run it ({describe(error)[:200]})") from error
                advance(1)
        return np.array(scores)

    def compare(self, own: np.ndarray, expected: np.ndarray, good: np.ndarray) -> OnnxRecord:
        """Raises an error unless `own` scores are the bundle's, on the scale of these and of the `good` scores."""
        difference = np.sqrt(np.square(own - expected).mean())
        allowed = SLACK * np.concatenate([expected, good]).std() + ROUNDING * np.abs(expected).max()
        if not difference <= allowed:  # also if it is NaN
            cause = f"its scores differ from the bundle's by about {difference:.3g}, where {allowed:.3g} is allowed"
            raise _refusal(self._name, cause)
        largest = float(np.abs(own - expected).max())
        return OnnxRecord(compared=len(own), largest_difference=largest, sets_threshold=False)

    def write(self, record: BundleRecord, good: np.ndarray, target: Path) -> None:
        """Writes the file with the record's threshold. `good` are the calibration scores, which give the p-values."""
        _add_verdict_outputs(self._scoring, record.threshold, good)
        model = self._scoring.graph.model(self._name)
        manifest = json.dumps(record.to_dict(), ensure_ascii=False)
        metadata = {MODEL_KEY: record.model, CARD_KEY: card.render(record), MANIFEST_KEY: manifest}
        onnx.helper.set_model_props(model, metadata)
        with atomic(target) as partial:
            partial.write_bytes(model.SerializeToString())

    @functools.cached_property
    def _session(self) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read on import
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised
        model = self._scoring.graph.model(self._name).SerializeToString()
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def _inputs(self, part: Part) -> dict[str, np.ndarray]:
        """Returns the graph's inputs for one image."""
        decoder = self._decoder
        feature, template = indices_of(part, decoder.problem, decoder.rules)
        about = {"feature": np.array(feature), "template": np.array(template), "box": np.array(part.box or (), "f4")}
        return {"image": self._pixels(part, decoder.inputs), **{key: about[key] for key in decoder.needed}}

    def _pixels(self, part: Part, spec: Input) -> np.ndarray:
        """Returns the image as a camera would hand it over."""
        if pixel_type(spec) is np.uint8:
            return np.asarray(preprocess.open_image(part.image, spec).convert("RGB"))
        bands = levels.chosen_bands(image_files.read_values(part.image, spec), spec)
        if not np.array_equal(bands, bands.astype(np.uint16)):
            raise _refusal(self._name, f"the file takes uint16 pixels, and {part.name} has other values")
        return np.ascontiguousarray(np.broadcast_to(bands, (*bands.shape[:2], 3)), np.uint16)


def _add_verdict_outputs(scoring: ScoringGraph, threshold: ThresholdRecord, good: np.ndarray) -> None:
    """Adds all the outputs that follow `score`."""
    graph = scoring.graph
    is_as_high = graph("GreaterOrEqual", good.astype(np.float64), scoring.score)
    count = graph("ReduceSum", graph.cast(is_as_high, np.float64), keepdims=0)
    p_value = graph("Div", graph("Add", count, 1.0), len(good) + 1.0)
    graph.output("p_value", p_value, np.float64, [], "About the share of good parts that score as high")

    is_above = graph("Greater", scoring.score, threshold.value)
    bad = graph("Or", is_above, graph("Not", scoring.frame_ok))
    graph.output("bad", bad, bool, [], "The score is above the threshold, or the frame cannot be judged")
    graph.output("heat", scoring.heat, np.float32, ["height", "width"], "Where the image is anomalous")
    graph.output("frame_ok", scoring.frame_ok, bool, [], "False if the frame cannot be judged")
    if threshold.review:
        review = graph("And", graph("Greater", scoring.score, threshold.review.value), graph("Not", bad))
        graph.output("review", review, bool, [], "The score lies in the band below the threshold")


def _refusal(name: str, reason: str) -> InputError:
    return InputError(f"{name} cannot be exported to ONNX: {reason}. It can still be written as a bundle alone.")
