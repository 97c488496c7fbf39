"""Holds decoded samples to a record's thresholds, which may be those of an update that is not written yet."""

import numpy as np

from oodbench.data.samples import Samples, variants_of
from oodbench.engine.fitted import Fitted
from oodbench.line.bundle.record import BundleRecord
from oodbench.stats.thresholds.variants import of_each_sample


def are_flagged(fitted: Fitted, record: BundleRecord, samples: Samples, title: str) -> np.ndarray:
    """Returns whether the fit scores each sample above the record's threshold for its variant, or else above all."""
    thresholds = {"": max(record.threshold_values.values())} | record.threshold_values
    return fitted.score(samples, title).scores > of_each_sample(thresholds, variants_of(samples))
