"""Scores with an ONNX file, and without torch."""

import dataclasses
import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.data.images import image_files, levels
from oodbench.data.images.framing import Frame
from oodbench.data.tensors import as_floats, tokenizer_outputs
from oodbench.engine.tolerance import differs
from oodbench.errors import InputError, describe
from oodbench.line.bundle import held_out
from oodbench.line.bundle.record import BundleRecord
from oodbench.line.judging.decoding import DecodedSample, Original, PartDecoder
from oodbench.line.judging.scorer import SampleScore, loading
from oodbench.line.judging.verdict import Verdict
from oodbench.line.onnx import metadata
from oodbench.line.onnx.runtime import open_session, pixel_type
from oodbench.registry import Registry

_PATTERNS = slice(-2, None)  # of the images' test patterns: a ramp, and coloured blocks
_READ = ("score", "heat", "frame_ok", "logits")  # the outputs that need no threshold


def is_onnx_file(path: Path) -> bool:
    """Returns whether the file is named like an ONNX file, and is not a bundle under such a name."""
    return path.suffix.lower() == ".onnx" and path.is_file() and not zipfile.is_zipfile(path)


class OnnxScorer:
    """A `Scorer` around a session. The graph gets each image at its original size, as from a user's own program."""

    batch_size = 1

    def __init__(self, record: BundleRecord, session: Any, decoder: PartDecoder) -> None:
        self.record = record
        self.decoder = dataclasses.replace(decoder, keeps_originals=True)
        self._session = session
        self._input_names = [value.name for value in session.get_inputs()]
        self._output_names = [value.name for value in session.get_outputs() if value.name in _READ]
        # The graph is asked for no verdict, so any variant will do that has a threshold.
        self._variant = next((at for at, variant in enumerate(record.variants.values()) if variant.threshold), 0)

    @staticmethod
    def open(path: Path, folder: Path, device: str | None) -> "OnnxScorer":
        """Opens a file that `export` or `update` wrote, and unpacks its metadata into `folder`."""
        if device not in (None, "cpu"):
            raise InputError(f"--device {device}: oodbench runs an ONNX file on the CPU. A bundle runs on any device.")
        try:
            session = open_session(path)
        except Exception as error:  # ONNX Runtime's errors have no common base
            cause = describe(error)[:200]
            raise InputError(f"{path} is truncated, damaged or not ONNX ({cause}). Copy or export it again.") from error
        with loading(path):
            record = BundleRecord.model_validate(metadata.unpack(session.get_modelmeta().custom_metadata_map, folder))
            if record.input.kind != "tensor":
                record.input = record.input.model_copy(update={"kind": "image", "params": None})
            record.input = record.input.with_plugins(Registry(with_installed=False))  # a plugin may import torch
            is_batched = record.onnx and record.onnx.batched
            scorer = (BatchOnnxScorer if is_batched else OnnxScorer)(
                record, session, PartDecoder.of(record, None, folder)
            )
            good_scores, _ = held_out.read_scores(folder)
            scorer._check_patterns(spread=float(good_scores.std()))
        return scorer

    def score(self, samples: Sequence[DecodedSample]) -> list[SampleScore]:
        """Runs the graph on one sample after another."""
        return [self._score_one(sample) for sample in samples]

    def score_patterns(self) -> list[float | None]:
        """Returns the scores of fixed test patterns, with None for one that gets no finite score."""
        spec = self.decoder.inputs
        black, white = spec.range or (0, 2 ** (spec.bits or 8) - 1)
        scores: list[float | None] = []
        for pattern in spec.sample_kind.test_patterns((3, *spec.sides))[_PATTERNS]:
            values = black + pattern.transpose(1, 2, 0) * ((white - black) / 255)
            pixels = values.clip(0, np.iinfo(np.uint16).max).astype(pixel_type(spec), order="C")
            score = float(self._run(pixels, DecodedSample(Verdict("a test pattern")))["score"])
            scores.append(score if math.isfinite(score) else None)
        return scores

    def _check_patterns(self, spread: float) -> None:
        """Raises an error if the patterns have lost their scores. Rounding may tip one of them over a step."""
        assert self.record.onnx
        recorded = np.array(self.record.onnx.patterns, float)
        found = np.array(self.score_patterns(), float)
        precision = "bf16" if self.record.onnx.int8 else "float32"  # both of the first have eight bits
        if differs(found, recorded, np.abs(recorded) + spread, precision).all():
            raise InputError(
                "its test patterns no longer get the scores that they got at export, so the threshold does not hold. "
                "The file was altered, or this ONNX Runtime computes it otherwise. Export it again."
            )

    def _score_one(self, sample: DecodedSample) -> SampleScore:
        assert sample.original and sample.frame
        try:
            outputs = self._run(self._pixels(sample.original), sample)
        except Exception as error:
            return SampleScore(error=describe(error))
        score = float(outputs["score"])
        if not math.isfinite(score):
            return SampleScore(error=f"the score is {score}")
        frame_fault = "" if outputs["frame_ok"] else "the frame lies just beyond a limit of the frame check"
        result = SampleScore(score, logits=outputs.get("logits"), frame_fault=frame_fault)
        if not self.record.heat:
            return result
        over_input = _within_frame(outputs["heat"], sample.frame, self.decoder.inputs.sides)
        return dataclasses.replace(result, heat=over_input, original_heat=outputs["heat"])

    def _run(self, pixels: np.ndarray, sample: DecodedSample) -> dict[str, np.ndarray]:
        known = {
            "image": pixels,
            "feature": np.array(sample.feature, np.int64),
            "template": np.array(sample.template, np.int64),
            "box": np.array(sample.box, np.float32),
            "variant": np.array(self._variant, np.int64),
        }
        return self._outputs(known)

    def _outputs(self, known: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Gives the graph those of the `known` inputs that it takes, and returns its outputs by name."""
        inputs = {name: known[name] for name in self._input_names}
        return dict(zip(self._output_names, self._session.run(self._output_names, inputs), strict=True))

    def _pixels(self, original: Original) -> np.ndarray:
        """Returns the image as a camera would hand it over."""
        spec = self.decoder.inputs
        if pixel_type(spec) is np.uint8:
            picture = original.picture
            return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
        bands = levels.chosen_bands(image_files.read_values(original.item, spec), spec)
        if not np.array_equal(bands, bands.astype(np.uint16)):
            raise ValueError("the file takes uint16 pixels, and this image has other values")
        return np.ascontiguousarray(np.broadcast_to(bands, (*bands.shape[:2], 3)), np.uint16)


class BatchOnnxScorer(OnnxScorer):
    """A `Scorer` around a file from `Fitted.export`. The graph gets samples that are decoded as a bundle's are."""

    batch_size = 16

    def __init__(self, record: BundleRecord, session: Any, decoder: PartDecoder) -> None:
        super().__init__(record, session, decoder)
        self.decoder = decoder

    def score(self, samples: Sequence[DecodedSample]) -> list[SampleScore]:
        """Runs the graph on the samples together. If that fails, on each alone, so that only the culprit is blamed."""
        try:
            return self._score_stored(np.array([sample.verdict.pixels for sample in samples]))
        except Exception as error:
            if len(samples) == 1:
                return [SampleScore(error=describe(error))]
            return [self.score([sample])[0] for sample in samples]

    def score_patterns(self) -> list[float | None]:
        spec = self.decoder.inputs
        results = self._score_stored(np.array(spec.sample_kind.test_patterns(spec.shape)[_PATTERNS]))
        return [None if result.error else result.score for result in results]

    def run(self, inputs: np.ndarray) -> list[SampleScore]:
        """Returns a result for each row of a float32 batch, as the detector gets it."""
        if "input_ids" in self._input_names and "attention_mask" not in self._input_names and len(inputs) > 1:
            return [self.run(sample[None])[0] for sample in inputs]  # the graph could not tell padding from tokens
        outputs = self._outputs(tokenizer_outputs(inputs) if "input_ids" in self._input_names else {"inputs": inputs})
        results = []
        for row, score in enumerate(outputs["score"].tolist()):
            own = {name: outputs[name][row] for name in ("heat", "logits") if name in outputs}
            error = "" if outputs["frame_ok"][row] else f"the score is {score}"
            results.append(SampleScore(score, own.get("heat"), logits=own.get("logits"), error=error))
        return results

    def _score_stored(self, stored: np.ndarray) -> list[SampleScore]:
        return self.run(as_floats(stored))


def _within_frame(heat: np.ndarray, frame: Frame, sides: tuple[int, int]) -> np.ndarray:
    """Returns a map over the original at the centres of the input's pixels. It undoes `Frame.place`."""
    left, top, right, bottom = frame.box
    height, width = sides
    rows = top + (np.arange(height) + 0.5) * (bottom - top) / height
    columns = left + (np.arange(width) + 0.5) * (right - left) / width
    return heat.take(rows.astype(int), 0, mode="clip").take(columns.astype(int), 1, mode="clip")
