"""How often each printed 95% interval holds the truth, and whether thresholds and the ≈ mark keep their promises.

Scores are drawn from populations whose true figures are known. The exit status is 1 if a promise is broken.
"""

import argparse
import dataclasses
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from common import estimate_one
from oodbench.stats import estimates
from oodbench.stats.comparison import Comparison, Side
from oodbench.stats.thresholds.rules import PartScores, ThresholdRule

LEAST_COVERAGE = 0.93
POPULATION = 400_000  # scores of each kind from which the true figures are taken
METRICS = ("auroc", "fpr95", "fpr95_id")
Hits = dict[str, list[bool]]


@dataclass(frozen=True)
class Setting:
    """Scores are standard normal noise, plus `shift` for a visible defect."""

    name: str
    good: int  # parts
    bad: tuple[int, ...]  # parts in each OOD set
    shift: float = 2.5
    invisible: float = 0.0  # the share of bad parts that no detector sees
    hard: float = 0.0  # the share that only the first detector sees
    images: int = 1  # of each part
    uneven: bool = False  # parts have from one to `images` images
    folds: int = 1
    categories: bool = False  # the folds are separate problems, as in a run with a detector for each category
    seeds: int = 1
    step: float = 0.0  # scores are rounded to this, which ties them
    heavy: bool = False  # the noise has Student's distribution with two degrees of freedom

    @property
    def large(self) -> bool:
        return min(self.good, *self.bad) >= 500


SETTINGS = [
    Setting("tiny", 30, (10,)),
    Setting("small", 100, (25,)),
    Setting("small, weak detector", 100, (25,), shift=0.7),
    Setting("small, nearly perfect", 100, (25,), shift=4),
    Setting("small, invisible defects", 100, (25,), shift=5, invisible=0.06),
    Setting("small, defects that one detector misses", 100, (25,), shift=5, hard=0.08),
    Setting("60 bad, invisible defects", 100, (60,), shift=5, invisible=0.055),
    Setting("few good", 25, (100,)),
    Setting("small, ties", 100, (25,), step=2),
    Setting("small, nearly all tied", 100, (25,), shift=1.5, step=6),
    Setting("small, heavy tails", 100, (25,), shift=4, heavy=True),
    Setting("small, groups", 40, (15,), images=4),
    Setting("uneven groups, invisible defects", 80, (30,), shift=4, invisible=0.08, images=8, uneven=True),
    Setting("five folds", 100, (25,), folds=5),
    Setting("five folds, invisible defects", 100, (25,), shift=5, invisible=0.06, folds=5),
    Setting("five folds, ties", 100, (100,), step=2, folds=5),
    Setting("five folds, groups, heavy tails", 100, (25,), shift=4, images=3, folds=5, heavy=True),
    Setting("five folds, many bad", 100, (200,), folds=5),
    Setting("ten folds of ten good", 100, (100,), folds=10),
    Setting("three categories", 90, (60,), folds=3, categories=True),
    Setting("small, three seeds", 100, (25,), seeds=3),
    Setting("a small and a larger set", 200, (15, 200), shift=4, invisible=0.06),
    Setting("250 bad, invisible defects", 250, (250,), shift=4, invisible=0.035),
    Setting("large", 1000, (1000,), shift=2),
    Setting("large, invisible defects", 1000, (500,), shift=4, invisible=0.03),
    Setting("large, nearly perfect", 1000, (1000,), shift=3.8),
    Setting("large, nearly perfect, rare invisible defects", 1000, (500,), shift=4.5, invisible=0.002),
    Setting("large, ties, heavy tails", 1000, (1000,), shift=4, step=0.25, heavy=True),
    Setting("large, groups", 500, (500,), shift=2, images=2),
    Setting("large, five folds", 1000, (500,), shift=2, folds=5),
    Setting("large, two seeds, two sets", 500, (500, 500), shift=2, seeds=2),
]


def draw(setting: Setting, shape: tuple[int, int], is_bad: bool, random: np.random.Generator) -> np.ndarray:
    """Returns scores as detectors × seeds × trials × parts × images, for a first detector and a weaker second one."""
    per_part = (1, 1, *shape, 1)
    per_image = (1, 1, *shape, setting.images)
    noise = (
        np.sqrt(0.6) * random.normal(size=per_part)
        + np.sqrt(0.2) * random.normal(size=per_image)
        + np.sqrt(0.2) * random.normal(size=(2, setting.seeds, *per_image[2:]))
    )
    if setting.heavy:
        noise /= np.sqrt(random.chisquare(2, per_part) / 2)
    if is_bad:
        kind = random.random(per_part)[0]
        noise[0] += setting.shift * (kind >= setting.invisible)
        noise[1] += 0.85 * setting.shift * (kind >= setting.invisible + setting.hard)
    if setting.step:
        return np.round(noise / setting.step)
    return noise


def population(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    """Returns many good and many bad parts, each as detectors × parts × images."""
    one_seed = dataclasses.replace(setting, seeds=1)
    random = np.random.default_rng(1)
    good, bad = (draw(one_seed, (1, POPULATION // setting.images), is_bad, random)[:, 0, 0] for is_bad in (False, True))
    return good, bad


def true_metrics(good: np.ndarray, bad: np.ndarray) -> dict[str, float]:
    """Returns the metrics by their definitions, with none of oodbench's code."""
    good = np.sort(good, axis=None)
    bad = np.sort(bad, axis=None)
    below = np.searchsorted(good, bad, "left") + np.searchsorted(good, bad, "right")
    return {
        "auroc": below.mean() / 2 / len(good),
        "fpr95": np.mean(good >= bad[len(bad) // 20]),
        "fpr95_id": np.mean(bad <= good[-1 - len(good) // 20]),
    }


class Trials:
    """Every trial's scores for one setting. Side 0 is the good parts, and the others are the OOD sets."""

    def __init__(self, setting: Setting, count: int) -> None:
        random = np.random.default_rng(0)
        sizes = (setting.good, *setting.bad)
        self.setting = setting
        self.group_count = sum(sizes)
        self.scores = [draw(setting, (count, size), side > 0, random) for side, size in enumerate(sizes)]
        parts = np.split(np.arange(self.group_count), np.cumsum(sizes)[:-1])
        self.groups = [np.repeat(some[:, None], setting.images, axis=1) for some in parts]

    def held(self, side: int, trial: int, detector: int = 0, seed: int = 0, fold: int = 0) -> PartScores:
        """Returns one fold's images. Each fold has a scale of its own, as separately fitted detectors do."""
        groups = self.groups[side]
        setting = self.setting
        kept = groups % setting.folds == fold
        if setting.uneven:
            kept &= np.arange(setting.images) <= groups % setting.images
        return PartScores(self.scores[side][detector, seed, trial][kept] * (1 + fold) + 3 * fold, groups[kept])

    def cells(self, side: int, trial: int, detector: int = 0) -> "estimates.Cells":
        cells = {}
        for seed, fold in np.ndindex(self.setting.seeds, self.setting.folds):
            good, bad = (self.held(which, trial, detector, seed, fold) for which in (0, side))
            cells[seed, fold] = Comparison(Side.of(good.scores, good.groups), Side.of(bad.scores, bad.groups))
        return cells


def measure(comparison: Comparison) -> dict[str, float]:
    """Stands in for `compute_metrics`, whose other metrics would take most of the time."""
    return true_metrics(comparison.inside.scores, comparison.outside.scores)


def metric_hits(setting: Setting, count: int) -> tuple[Hits, float]:
    """Returns whether each trial's intervals held the truth, and the mean error of `fpr95`."""
    good, bad = population(setting)
    truth = true_metrics(good[0], bad[0])
    weaker = true_metrics(good[1], bad[1])
    trials = Trials(setting, count)
    sides = range(1, len(setting.bad) + 1)
    found = {(str(trial), str(side)): trials.cells(side, trial) for trial in range(count) for side in sides}
    estimated = estimates.summarise(found, measure, trials.group_count, pool_folds=not setting.categories)
    hits: Hits = defaultdict(list)
    errors = []
    for trial in range(count):
        firsts = [estimated[str(trial), str(side)] for side in sides]
        seconds = [_auroc_only(firsts[side - 1], trials.cells(side, trial, 1)) for side in sides]
        first, second = (estimates.mean_over_sets(each) if len(each) > 1 else each[0] for each in (firsts, seconds))
        for metric in METRICS:
            low, high = first.interval(metric)
            hits[metric].append(low <= truth[metric] <= high)
        difference = first.minus(second)
        hits["difference"].append(difference.low <= truth["auroc"] - weaker["auroc"] <= difference.high)
        errors.append(first.values["fpr95"].mean() - truth["fpr95"])
    return hits, float(np.mean(errors))


def _auroc_only(like: estimates.Estimate, cells: "estimates.Cells") -> estimates.Estimate:
    """Returns another detector's estimate on the same samples, without the bootstrap that a difference never uses."""
    values = pd.DataFrame([measure(comparison) for comparison in cells.values()], like.values.index)
    return dataclasses.replace(like, values=values, influence=estimates.mean_influence(cells, len(like.influence)))


CARDS = [
    Setting("19 good", 19, (19,)),
    Setting("small", 100, (25,)),
    Setting("small, invisible defects", 100, (25,), shift=5, invisible=0.06),
    Setting("small, ties", 100, (25,), step=1),
    Setting("small, heavy tails", 100, (25,), shift=4, heavy=True),
    Setting("19 parts of six images", 19, (9,), images=6),
    Setting("40 parts of four images", 40, (20,), images=4),
    Setting("uneven groups", 40, (20,), images=8, uneven=True),
    Setting("large", 1000, (500,)),
    Setting("large, groups", 500, (500,), images=3),
]
RULES = [("false_alarm", 0.05), ("recall", 0.9), ("youden", None)]


def card_rows(setting: Setting, count: int) -> Iterator[dict[str, object]]:
    """Yields, for each rule, the coverage of the card's four intervals and the true rate that the rule aims at."""
    images = {}
    parts = {}
    for name, scores in zip(("false_alarm", "miss"), population(setting), strict=True):
        shown = scores[0].copy()
        if setting.uneven:
            shown[np.arange(setting.images) > np.arange(len(shown))[:, None] % setting.images] = -np.inf
        images[name] = np.sort(shown[np.isfinite(shown)])
        parts[name] = np.sort(shown.max(axis=1))
    trials = Trials(setting, count)
    held = [(trials.held(0, trial), trials.held(1, trial)) for trial in range(count)]
    units = ["image", "part"] if setting.images > 1 else ["image"]
    for per in units:
        for rule, target in RULES:
            cards = [ThresholdRule(rule, target, per).apply(good, bad) for good, bad in held]
            row: dict[str, object] = {"setting": setting.name, "rule": rule, "per": per}
            covered = []
            for unit, truths in (("image", images), ("part", parts)):
                for name, scores in truths.items():
                    accepted = np.searchsorted(scores, [card["value"] for card in cards], "right") / len(scores)
                    true = accepted if name == "miss" else 1 - accepted
                    stated = [(card["per_part"] if unit == "part" else card)[name] for card in cards]
                    covered.append(np.mean([s["low"] <= t <= s["high"] for s, t in zip(stated, true, strict=True)]))
                    row[f"true {name}/{unit}"] = true.mean()
                    if target and unit == per and name == {"recall": "miss"}.get(rule, rule):
                        allowed = 1 - target if rule == "recall" else target
                        if per == "image" and setting.images > 1:  # a part's images are not independent
                            allowed += 1 / (stated[0]["parts"] + 1)
                        row["target held"] = true.mean() <= allowed + 3 * stats.sem(true)
            yield row | {"least coverage": min(covered)}


SEEDS = [((2, 2), 0.3), ((3, 3), 0.05), ((3, 3), 0.3), ((3, 2), 0.3)]


def seed_row(seeds: tuple[int, int], luck: float, count: int) -> dict[str, object]:
    """Returns how often two equally good detectors get the ≈ mark, when a seed moves their shift by about `luck`."""
    random = np.random.default_rng(0)
    size = 200
    marked = []
    by_samples = []
    covered = []
    like = estimate_one([False] * size + [True] * size, [0.0] * 2 * size)
    for _ in range(count):
        shared = random.normal(size=2 * size)
        both = []
        for number in seeds:
            scores = 0.9 * shared + 0.4 * random.normal(size=(number, 2 * size))
            scores[:, size:] += 1.5 + luck * random.normal(size=(number, 1))
            cells = {
                (seed, 0): Comparison(Side.of(each[:size], like.id_groups), Side.of(each[size:], like.ood_groups))
                for seed, each in enumerate(scores)
            }
            rows = pd.DataFrame(index=pd.MultiIndex.from_tuples(cells, names=["seed", "fold"]))
            both.append(_auroc_only(dataclasses.replace(like, values=rows), cells))
        marked.append(both[0].p_with_seeds(both[1]) >= 0.05)
        by_samples.append(both[0].minus(both[1]).p >= 0.05)
        if seeds[0] == seeds[1]:  # a sweep's interval over seeds is about the test samples that both detectors share
            changes = both[0].by_seed() - both[1].by_seed()
            covered.append(abs(changes.mean()) <= estimates.seeds.Error.of_mean(changes.std(), len(changes)).margin())
    row = {"seeds": seeds, "luck": luck, "≈": np.mean(marked), "≈ by samples alone": np.mean(by_samples)}
    return row | {"interval over seeds": np.mean(covered) if covered else np.nan}


def show(title: str, rows: list[dict[str, object]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.3f}'.format, na_rep='')}", flush=True)
    return table


def check_metrics(count: int, large: bool) -> bool:
    rows: list[dict[str, object]] = []
    for setting in (setting for setting in SETTINGS if setting.large == large):
        hits, bias = metric_hits(setting, count)
        rows.append(
            {"setting": setting.name, **{name: np.mean(held) for name, held in hits.items()}, "fpr95 bias": bias}
        )
    return show("Coverage", rows)[[*METRICS, "difference"]].min(axis=None) >= LEAST_COVERAGE


def check_cards(count: int) -> bool:
    table = show("A bundle's card", [row for setting in CARDS for row in card_rows(setting, count)])
    return table["least coverage"].min() >= LEAST_COVERAGE and table["target held"].dropna().all()


def check_seeds(count: int) -> bool:
    rows = [seed_row(seeds, luck, count) for seeds, luck in SEEDS]
    return show("Two equally good detectors", rows)[["≈", "interval over seeds"]].min(axis=None) >= LEAST_COVERAGE


def main() -> None:
    checks: dict[str, Callable[[int], bool]] = {
        "small": lambda count: check_metrics(count, large=False),
        "large": lambda count: check_metrics(count, large=True),
        "cards": check_cards,
        "seeds": check_seeds,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", nargs="*", choices=checks, default=list(checks))
    options = parser.parse_args()
    broken = [name for name in options.only if not checks[name](options.trials)]
    if broken:
        sys.exit(f"Not met: {', '.join(broken)}")


if __name__ == "__main__":
    main()
