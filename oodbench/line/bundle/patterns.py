"""Fixed test patterns. A bundle gives verdicts only while it scores them as it did when its threshold was set.

They are synthetic, since a bundle holds no pictures of parts.
"""

from typing import Any

from oodbench.contract.kinds import SampleKind
from oodbench.data.decoding import in_memory
from oodbench.data.samples import Details
from oodbench.engine.fitted import Fitted
from oodbench.errors import InputError
from oodbench.line.bundle.record import BundleRecord

COUNT = 8
_ON_CPUS = 1e-3  # the share by which float32 scores may differ between two CPUs, or two versions of a library
_ANYWHERE = 2e-2  # and where a GPU takes part, since it convolves in TF32
_IN_HALF_PRECISION = 5e-2


def record_patterns(fitted: Fitted, kind: SampleKind) -> dict[str, Any]:
    """Returns the entries of bundle.json that `check_patterns` reads."""
    scores = _scores(fitted, kind, COUNT)
    return {"probe": scores[0], "patterns": {"device": fitted.batch_builder.accelerator.device.type, "scores": scores}}


def check_patterns(fitted: Fitted, kind: SampleKind, record: BundleRecord, spread: float) -> None:
    """Raises an error unless the patterns get their recorded scores. `spread` is that of good parts' scores."""
    recorded = record.get("patterns") or {"device": None, "scores": [record.probe]}
    accelerator = fitted.batch_builder.accelerator
    tolerance = _ON_CPUS if recorded["device"] == accelerator.device.type == "cpu" else _ANYWHERE
    if accelerator.precision != "float32":
        tolerance = _IN_HALF_PRECISION
    changed = []
    for now, then in zip(_scores(fitted, kind, len(recorded["scores"])), recorded["scores"], strict=True):
        if then is not None and (now is None or abs(now - then) > tolerance * (abs(then) + spread)):
            changed.append((now, then))
    forgiven = len(recorded["scores"]) // COUNT  # rounding may tip one pattern over a step, such as a choice of class
    if len(changed) > forgiven:
        now, then = changed[0]
        raise InputError(
            f"a test pattern that scored {then:.6g} at export {'has no score' if now is None else f'scores {now:.6g}'} "
            "here, so the threshold does not hold. The detector's code, a library or something that it reads has "
            f"changed. Install what exported it (oodbench {record.oodbench}, with {record.detector.provider} as it "
            "was), or run the protocol and export again."
        )


def _scores(fitted: Fitted, kind: SampleKind, count: int) -> list[float | None]:
    """Scores the first patterns one by one, so that the batch size plays no part."""
    scores = []
    for pattern in kind.test_patterns(fitted.problem.shape)[:count]:
        scored = fitted.score(in_memory(pattern[None], ["a test pattern"], Details.blank(1), kind))
        scores.append(None if scored.error else float(scored.scores[0]))
    return scores
