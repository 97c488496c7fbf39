"""The `oodbench export` commands that the page offers, each with the threshold and the rates that it will give.

They come from the scores that export itself will use, through the same `Rule`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oodbench.errors import InputError
from oodbench.stats.thresholds.conformal import least_samples, supported_rate
from oodbench.stats.thresholds.rules import PartScores, Rule, mistakes

FALSE_ALARM_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
RECALLS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)


@dataclass(frozen=True)
class Calibration:
    """The scores behind a bundle's card."""

    good: PartScores
    bad: PartScores
    tested: tuple[PartScores, PartScores] | None = None  # a fixed split's good and bad test samples
    accepts_few_parts: bool = False  # export then raises the protocol's rate to what they support

    def offers(self, false_alarm: float) -> list[dict[str, Any]]:
        """Returns a command's facts for each rate that these scores support, the protocol's own rate first."""
        if not len(self.good) or (self.good.parts < least_samples(false_alarm) and not self.accepts_few_parts):
            return []
        first = supported_rate(self.good.parts, false_alarm)
        rules = [Rule("false_alarm", rate) for rate in dict.fromkeys([first, *FALSE_ALARM_RATES])]
        rules += [Rule("recall", recall) for recall in RECALLS]
        return [offer for rule in rules for offer in self._offer(rule)]

    def _offer(self, rule: Rule) -> Iterator[dict[str, Any]]:
        try:
            threshold = rule.apply(self.good, self.bad)
        except InputError:  # too few parts for this rate
            return
        offer = {"rule": rule.name, "target": rule.target, "threshold": threshold["value"]}
        offer |= {"falseAlarm": threshold["false_alarm"], "miss": threshold["miss"], "testedFalseAlarm": None}
        if self.tested:
            tested = mistakes(threshold["value"], *self.tested)
            offer |= {"miss": tested["miss"], "testedFalseAlarm": tested["false_alarm"]}
        yield offer


def after_cross_validation(final_fit: pd.DataFrame) -> Calibration:
    """`final_fit` holds one row's part of final_fit.parquet."""
    return Calibration(*_sides(final_fit), accepts_few_parts=True)  # a run makes it only with a threshold


def after_fixed_split(calibration: pd.DataFrame, scores: pd.DataFrame, made_up_defects: bool) -> Calibration:
    """The tables hold one cell's part of calibration.parquet and of scores.parquet."""
    if made_up_defects:
        scores = scores[~scores["is_ood"]]
    leaves_one_out = bool((calibration["set"] != "holdout").any())
    return Calibration(*_sides(calibration), _sides(scores), leaves_one_out)


def _sides(table: pd.DataFrame) -> tuple[PartScores, PartScores]:
    is_ood = table["is_ood"].to_numpy(bool)
    scores = table["score"].to_numpy(np.float64)
    groups = table["group"].to_numpy()
    return PartScores(scores[~is_ood], groups[~is_ood]), PartScores(scores[is_ood], groups[is_ood])
