"""Notices that the scores on a line are no longer those that set the threshold."""

from collections import deque
from threading import Lock

import numpy as np
from scipy import stats

from oodbench.line.bundle.record import RateRecord

WINDOW = 100  # the latest scores that are looked at
EVERY = 10  # scores between two looks
CHANCE = 1e-4  # of a needless warning, for each look and test
LEAST_SHIFT = 0.2  # of the share of pairs in which the new score is the higher one, from its usual half


def too_many_flagged(flagged: int, scored: int, rate: RateRecord, chance: float) -> bool:
    """Returns whether over twice as many are flagged as calibration predicts, by more than chance allows."""
    share, weight = (rate.events + 1) / (rate.samples + 2), rate.parts + 1
    if flagged <= 2 * share * scored:
        return False
    return bool(stats.betabinom.sf(flagged - 1, scored, share * weight, (1 - share) * weight) < chance)


class DriftMonitor:
    """Compares the latest scores with those of the good calibration samples. Safe for threads."""

    def __init__(self, good: np.ndarray, threshold: float, false_alarm: RateRecord) -> None:
        passed = good[good <= threshold]
        self._usual = passed[:: max(1, len(passed) // 1000)]  # they are sorted, so these have the same distribution
        self._threshold, self._false_alarm = threshold, false_alarm
        self._latest: deque[float] = deque(maxlen=WINDOW)
        self._count, self._lock = 0, Lock()
        self.warning = ""

    def add(self, score: float) -> bool:
        """Takes the next score and brings `warning` up to date. Returns whether a warning has just begun."""
        with self._lock:
            self._latest.append(score)
            self._count += 1
            if self._count % EVERY:
                return False
            before, self.warning = self.warning, self._look(np.array(self._latest))
            return bool(self.warning and not before)

    def _look(self, scores: np.ndarray) -> str:
        passed = scores[scores <= self._threshold]
        flagged = len(scores) - len(passed)
        if too_many_flagged(flagged, len(scores), self._false_alarm, CHANCE):
            return (
                f"{flagged} of the last {len(scores)} are flagged, where calibration predicts "
                f"{self._false_alarm.value:.1%} of good parts: a run of bad parts, or drift"
            )
        if len(passed) < EVERY or not len(self._usual):
            return ""
        test = stats.mannwhitneyu(passed, self._usual, method="asymptotic")
        higher = test.statistic / (len(passed) * len(self._usual))
        if test.pvalue < CHANCE and abs(higher - 0.5) > LEAST_SHIFT:
            return (
                f"drift: the last {len(passed)} parts that passed score {'higher' if higher > 0.5 else 'lower'} than "
                f"in calibration, with a median of {np.median(passed):.4g} for {np.median(self._usual):.4g}"
            )
        return ""
