"""What the statistics of a run hand to its page."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from oodbench.stats.estimates import Estimate, Thresholds


@dataclass(frozen=True)
class Measured:
    """What the statistics of a run were computed from, and their estimates."""

    scores: pd.DataFrame
    estimates: Mapping[tuple[str, str], Estimate]
    thresholds: Thresholds
    calibration: pd.DataFrame | None  # the scores that set those thresholds
    final_fit: pd.DataFrame | None  # after a cross-validation, those that will set a bundle's
