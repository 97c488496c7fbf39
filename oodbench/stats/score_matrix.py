"""The scores of several detectors side by side, and the samples that they get wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

SAMPLE_KEY = ["fold", "set", "sample", "repeat"]  # `repeat` counts the earlier samples of the same name in the set


@dataclass(frozen=True)
class ScoreMatrix:
    """Each detector's first seed, on the samples that all of them scored."""

    samples: pd.DataFrame  # in the order of the folds, with SAMPLE_KEY and what the scores say about a sample
    scores: np.ndarray  # a row for each detector, a column for each sample
    seeds: list[int]

    @classmethod
    def of(cls, scores: pd.DataFrame, detectors: Sequence[str]) -> "ScoreMatrix":
        positions = scores.groupby("detector", sort=False).indices
        all_seeds = scores["seed"].to_numpy()
        samples, rows, seeds = pd.DataFrame(), [], []
        for name in detectors:
            seeds.append(int(all_seeds[positions[name][0]]))
            own = scores.iloc[positions[name][all_seeds[positions[name]] == seeds[-1]]]
            own = own.sort_values("fold", kind="stable").reset_index(drop=True)
            if samples.empty:
                samples = _with_repeat(own).drop(columns=["detector", "seed", "score"])
            if not own[SAMPLE_KEY[:-1]].equals(samples[SAMPLE_KEY[:-1]]):
                own = samples[SAMPLE_KEY].merge(_with_repeat(own), how="left", on=SAMPLE_KEY)
            rows.append(own["score"].to_numpy(float))
        matrix = np.array(rows)
        complete = ~np.isnan(matrix).any(axis=0)
        return cls(samples[complete].reset_index(drop=True), matrix[:, complete], seeds)

    @property
    def is_ood(self) -> np.ndarray:
        return self.samples["is_ood"].to_numpy(bool)

    def positions_by(self, *columns: str) -> Iterator[np.ndarray]:
        """Yields the positions of the samples that agree in these columns."""
        yield from self.samples.groupby(list(columns)).indices.values()


def _with_repeat(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(repeat=rows.groupby(SAMPLE_KEY[:-1]).cumcount())


def confidently_wrong(matrix: ScoreMatrix) -> np.ndarray:
    """Counts, for each sample, the detectors that score it beyond the median of the other label in its fold."""
    votes = np.zeros(len(matrix.samples), int)
    for fold in matrix.positions_by("fold"):
        good, bad = fold[~matrix.is_ood[fold]], fold[matrix.is_ood[fold]]
        if len(good) and len(bad):
            good_scores, bad_scores = matrix.scores[:, good], matrix.scores[:, bad]
            votes[good] = (good_scores > np.median(bad_scores, axis=1, keepdims=True)).sum(axis=0)
            votes[bad] = (bad_scores < np.median(good_scores, axis=1, keepdims=True)).sum(axis=0)
    return votes


def worst_first(matrix: ScoreMatrix) -> np.ndarray:
    """Orders the samples by their worst place in their set, under any one detector or the mean of all."""
    place = np.zeros(len(matrix.samples))
    for side in matrix.positions_by("fold", "set", "is_ood"):
        sign = 1 if matrix.is_ood[side[0]] else -1
        ranks = stats.rankdata(sign * matrix.scores[:, side], "ordinal", axis=1)
        together = stats.rankdata(ranks.mean(axis=0), "ordinal")
        place[side] = np.minimum(ranks.min(axis=0), together / 2)
    return np.argsort(place, kind="stable")
