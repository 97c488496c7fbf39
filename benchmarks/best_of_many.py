"""How often a leaderboard recommends a row: among rows that all guess, and when one of them has some skill.

python benchmarks/best_of_many.py [--trials 2000]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy import special

from oodbench.stats.comparison import Side
from oodbench.stats.intervals import delong
from oodbench.stats.intervals.selection import beats_guessing


@dataclass(frozen=True)
class Setting:
    rows: int
    good: int  # parts
    bad: int
    views: int = 1  # of each part, with nearly the same score
    winner: float = 0.5  # the true AUROC of the first row; the others guess


SETTINGS = [
    Setting(20, 300, 300),
    Setting(20, 100, 15),
    Setting(20, 30, 8, views=10),
    Setting(5, 300, 300),
    Setting(100, 1000, 1000),
    Setting(20, 300, 300, winner=0.6),
    Setting(20, 300, 300, winner=0.65),
    Setting(20, 100, 15, winner=0.9),
    Setting(20, 100, 15, winner=0.97),
]


def best_row(setting: Setting, random: np.random.Generator) -> dict[str, float]:
    """Draws one test set, and returns the result of the row with the highest AUROC, as results.csv has it."""
    parts = setting.good + setting.bad
    groups = np.repeat(np.arange(parts), setting.views)
    is_bad = groups >= setting.good
    scores = random.normal(size=(setting.rows, parts))[:, groups]
    scores += 0.1 * random.normal(size=scores.shape)
    scores[0] += is_bad * np.sqrt(2 * 1.01) * special.ndtri(setting.winner)
    good_count = int(np.sum(~is_bad))
    bad_count = int(np.sum(is_bad))
    bad_ranks = scores.argsort(axis=1).argsort(axis=1)[:, is_bad]
    aurocs = (bad_ranks.mean(axis=1) - (bad_count - 1) / 2) / good_count
    best = int(aurocs.argmax())
    sides = [Side.of(scores[best, side], groups[side]) for side in (~is_bad, is_bad)]
    terms = delong.influence(sides[0], sides[1], parts)
    low, high = delong.interval(aurocs[best], terms, min(setting.good, setting.bad))
    return {"row": best, "value": aurocs[best], "ci_low": low, "ci_high": high, "n_id": good_count, "n_ood": bad_count}


def recommended(setting: Setting, trials: int) -> tuple[float, float]:
    """Returns the share of trials in which the best row's own interval is above 50%, and in which it is recommended.

    With a winner, only that row counts.
    """
    random = np.random.default_rng(0)
    above_chance = 0
    taken = 0
    for _ in range(trials):
        best = best_row(setting, random)
        if setting.winner == 0.5 or best["row"] == 0:
            above_chance += best["ci_low"] > 0.5
            taken += beats_guessing(best, setting.rows)
    return above_chance / trials, taken / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    for setting in SETTINGS:
        above_chance, taken = recommended(setting, trials)
        print(f"{setting}: its own interval is above 50% in {above_chance:.2%}; recommended in {taken:.2%}")


if __name__ == "__main__":
    main()
