"""Fixed test patterns. A bundle gives verdicts only while it scores them as it did when its threshold was set.

They are synthetic, since a bundle holds no pictures of parts.
"""

from typing import Any

import numpy as np

from oodbench.contract.kinds import SampleKind
from oodbench.data.decoding import in_memory
from oodbench.data.samples import Details, Samples
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.fitted import Fitted
from oodbench.engine.reproduce import changed_scores
from oodbench.errors import InputError
from oodbench.line.bundle.record import PatternsRecord, StoredFitRecord

COUNT = 8


def record_patterns(fitted: Fitted, kind: SampleKind) -> dict[str, Any]:
    """Scores the patterns, and returns the field of `StoredFitRecord` that holds those scores."""
    scores = []
    for pattern in _patterns(fitted, kind):
        scored = fitted.score(pattern)
        scores.append(None if scored.error else float(scored.scores[0]))
    device = fitted.batch_builder.accelerator.device.type
    return {"patterns": PatternsRecord(device=device, scores=scores)}


def check_patterns(fitted: Fitted, kind: SampleKind, record: StoredFitRecord, spread: float) -> None:
    """Raises an error unless the patterns get their recorded scores. `spread` is that of good parts' scores."""
    recorded = record.patterns
    precision = _coarsest_precision(fitted.batch_builder.accelerator, recorded.device)
    lost = []
    for pattern, score in zip(_patterns(fitted, kind), recorded.scores, strict=False):
        if score is None:
            continue
        scale = abs(score) + spread  # a pattern may score far from all good parts
        if changed_scores(fitted, pattern, np.array([score]), scale, precision).any():
            lost.append(score)
    forgiven = len(recorded.scores) // COUNT  # rounding may tip one pattern over a step, such as a choice of class
    if len(lost) > forgiven:
        raise InputError(
            f"a test pattern that scored {lost[0]:.6g} at export no longer does, so the threshold does not hold. "
            "The detector's code, a library or something that it reads has changed. Install what exported it "
            f"(oodbench {record.oodbench}, with {record.detector.provider} as it was), or fit and export again."
        )


def _patterns(fitted: Fitted, kind: SampleKind) -> list[Samples]:
    """Returns each pattern as a set of its own, so that the batch size plays no part."""
    patterns = kind.test_patterns(fitted.problem.shape)[:COUNT]
    return [in_memory(pattern[None], ["a test pattern"], Details.blank(1), kind) for pattern in patterns]


def _coarsest_precision(accelerator: Accelerator, exported_on: str | None) -> str:
    """Returns the key of `tolerance.SLACK` that covers the rounding both here and at export."""
    if accelerator.precision != "float32":
        return accelerator.precision
    return "float32" if exported_on == accelerator.device.type == "cpu" else "tf32"
