"""Notices that the scores on a line are no longer like those that set the threshold."""

from collections import deque
from threading import Lock

import numpy as np
from scipy import stats

from oodbench.line.bundle.record import RateRecord

WINDOW = 100  # the latest scores, which are compared with the calibration's
EVERY = 10  # scores between two comparisons
CHANCE_EACH_TIME = 1e-4  # of a needless warning, for each comparison and test
CHANCE_AT_THE_END = 1e-3  # of a needless warning about all the verdicts of one call, which are tested only once
LEAST_SHIFT = 0.2  # of the share of pairs in which the new score is the higher one, from its usual half
ENOUGH_SCORES = 1000  # of the calibration's. More would only slow the test


class DriftMonitor:
    """Compares the latest scores with the sorted scores of the good calibration samples. Safe for threads."""

    def __init__(self, good_scores: np.ndarray, threshold: float, false_alarm: RateRecord) -> None:
        passed = good_scores[good_scores <= threshold]
        step = max(1, len(passed) // ENOUGH_SCORES)
        self._usual = passed[::step]  # they are sorted, so these have the same distribution
        self._threshold = threshold
        self._false_alarm = false_alarm
        self._latest: deque[float] = deque(maxlen=WINDOW)
        self._count = 0
        self._lock = Lock()
        self.warning = ""

    def add(self, score: float) -> bool:
        """Takes the next score and brings `warning` up to date. Returns whether a warning has just begun."""
        with self._lock:
            self._latest.append(score)
            self._count += 1
            if self._count % EVERY:
                return False
            was_warning = bool(self.warning)
            scores = np.array(self._latest)
            self.warning = self._flagged_warning(scores) or self._shift_warning(scores)
            return bool(self.warning) and not was_warning

    def _flagged_warning(self, scores: np.ndarray) -> str:
        flagged = int(np.sum(scores > self._threshold))
        if not _too_many_flagged(flagged, len(scores), self._false_alarm, CHANCE_EACH_TIME):
            return ""
        return (
            f"{flagged} of the last {len(scores)} are flagged, where calibration predicts "
            f"{self._false_alarm.value:.1%} of good parts: a run of bad parts, or drift"
        )

    def _shift_warning(self, scores: np.ndarray) -> str:
        passed = scores[scores <= self._threshold]
        if len(passed) < EVERY or not len(self._usual):
            return ""
        test = stats.mannwhitneyu(passed, self._usual, method="asymptotic")
        shift = test.statistic / (len(passed) * len(self._usual)) - 0.5
        if test.pvalue < CHANCE_EACH_TIME and abs(shift) > LEAST_SHIFT:
            direction = "higher" if shift > 0 else "lower"
            return (
                f"drift: the last {len(passed)} parts that passed score {direction} than in calibration, "
                f"with a median of {np.median(passed):.4g} for {np.median(self._usual):.4g}"
            )
        return ""


def flagged_share_warning(flagged: int, scored: int, false_alarm: RateRecord) -> str:
    """Returns the warning for the end of a call in which too many samples were flagged, and otherwise nothing."""
    if not _too_many_flagged(flagged, scored, false_alarm, CHANCE_AT_THE_END):
        return ""
    return (
        f"{flagged:,} of {scored:,} are flagged, where calibration predicts {false_alarm.value:.1%} of good parts. "
        "Unless that many are bad, the good ones have changed since calibration: look at some, and fit again."
    )


def _too_many_flagged(flagged: int, scored: int, false_alarm: RateRecord, chance: float) -> bool:
    """Returns whether over twice as many are flagged as calibration predicts, by more than chance allows.

    The count is beta-binomial, since the predicted rate was itself measured on a limited number of parts.
    """
    share = (false_alarm.events + 1) / (false_alarm.samples + 2)
    if flagged <= 2 * share * scored:
        return False
    weight = false_alarm.parts + 1
    chance_of_as_many = stats.betabinom.sf(flagged - 1, scored, share * weight, (1 - share) * weight)
    return bool(chance_of_as_many < chance)
