"""Holds decoded samples to a record's thresholds, which may be those of an update that is not written yet."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oodbench.data.samples import Samples, variants_of
from oodbench.line.bundle.record import BundleRecord
from oodbench.stats.thresholds.variants import of_each_sample

if TYPE_CHECKING:  # `serve` imports this module, and with an ONNX file does without torch
    from oodbench.engine.fitted import Fitted


def are_flagged(fitted: Fitted, record: BundleRecord, samples: Samples, title: str) -> np.ndarray:
    """Returns whether the fit scores each sample above the record's threshold for its variant, or else above all."""
    thresholds = {"": max(record.threshold_values.values())} | record.threshold_values
    return fitted.score(samples, title).scores > of_each_sample(thresholds, variants_of(samples))
