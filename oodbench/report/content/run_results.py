"""A run's record and results, arranged for presentation."""

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from statistics import mean
from typing import Any

import pandas as pd

from oodbench.contract.metrics import Metric
from oodbench.files.local_paths import LocalPaths
from oodbench.report.content.document import Notation, Text
from oodbench.report.content.text import IN_PERCENT, NONE, with_interval
from oodbench.run_directory.records import EXTERNAL, MetricRecord, RowRecord, RunRecord
from oodbench.run_directory.store import RunStore
from oodbench.set_names import BY, DEFECT, EACH_FOLD, FEATURE, ID_SET, MEAN, MEAN_OF_ALL
from oodbench.stats.intervals.selection import allowing_for_choice, beats_guessing
from oodbench.stats.metrics.registry import AUROC, BUILT_IN, COMPARING, FPR95, merit
from oodbench.stats.results import CHANGE
from oodbench.wording import join

ALPHA = 0.05  # the p-value below which two rows count as different
_ARROWS = {True: " ↑", False: " ↓", None: ""}
_ACCESS = {
    "labels": "class labels",
    "outliers": "outliers in training",
    "tuning": "outliers in tuning",
    "pretrained": "pretrained weights",
    "undeclared": "training data that was not declared",
}


def group_by_access(rows: list[RowRecord]) -> dict[str, list[str]]:
    """Returns the leagues: the names of rows that had access to the same things, the least first."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: len(row.access)):
        used = join([_ACCESS.get(item, item) for item in row.access])
        found[f"With {used or 'unlabelled training data only'}"].append(row.name)
    return found


def group_by_sweep(rows: list[RowRecord]) -> dict[str, list[str]]:
    """Returns the names of the rows of each sweep, by its title. Entries of one title may sweep different keys."""
    by_keys = defaultdict(list)
    for row in rows:
        by_keys[row.entry, ", ".join(row.swept)].append(row.name)
    sweeps = {}
    for (entry, keys), names in by_keys.items():
        if len(names) > 1:
            sweeps[f"{entry} over {keys}" if entry in sweeps else entry] = names
    return sweeps


def described_metrics(record: RunRecord) -> dict[str, Metric | MetricRecord]:
    """Returns the title, direction and unit of every metric of a run, for which no plugin is needed."""
    return {**BUILT_IN, **record.metrics}


class RunResults:
    """run.json and results.csv, with the rows ranked. Every report is written from one of these.

    Attributes:
        rows: Each row's record by its name, which methods take as `detector`.
        metrics: The title, direction and unit of every metric, by name.
        added_metrics: The names of those that came from plugins.
        ranking: The name of the metric that rows are ranked by: `rank_by`, or AUROC if no row has that.
        ranked_on: What a sentence calls the set that it is measured on.
        parts: Whether the samples are good and bad parts, rather than in and out of distribution.
        sides: The words for the two labels.
        sets: The tested sets. `tiers` are their means, and `defects`, `features` and `breakdowns` their subsets.
        by_fold: With `for_each`, the set that holds each fold's result on the headline, by the fold's name.
        headline: The set or mean that rows are ranked on.
        seen_sets: Those of the headline's sets that have classes which some row was trained on, as outliers.
        unseen_sets: If there are any of those, the sets that have no such class.
        leagues: The finished rows of each kind of access, the best first, and last those that lack the ranking
            metric. `ranked` is one league after another.
        ties_allow_for_seeds: False for the results of early releases, whose tests knew only the test samples.
        exported: By row and metric, the misses and false alarms of the fit that `export` writes. It is empty
            but in the result of `with_exported`.
    """

    def __init__(self, record: RunRecord | Mapping[str, Any], results: pd.DataFrame) -> None:
        self.record = RunRecord.model_validate(record)
        self.protocol = self.record.protocol
        self.local_paths = LocalPaths(self.protocol.to_dict())
        self.rows = {row.name: row for row in self.record.rows}
        self.parts = self.protocol.data.table is not None
        self.sides = ("good", "bad") if self.parts else ("in-distribution", "OOD")
        self.synthetic = any(source.synthetic for source in self.record.data.values())
        self.leaving_one_out = [row for row in self.record.finished if any(cell.left_out for cell in row.cells)]
        self.sweeps = group_by_sweep(self.record.finished)
        self.exported: dict[str, dict[str, dict[str, Any]]] = {}

        self.metrics = described_metrics(self.record)
        self.added_metrics = list(self.record.metrics)
        self.ties_allow_for_seeds = "p_seeds" in results
        if not self.ties_allow_for_seeds:
            results = results.assign(p_seeds=results["p_holm"])
        plain = [name + end for name, metric in self.metrics.items() if not metric.percent for end in ("", CHANGE)]
        results = results.assign(**{IN_PERCENT: ~results["metric"].isin(plain)})
        self._results = {(row["detector"], row["set"], row["metric"]): row for row in results.to_dict("records")}
        self._no_result = dict.fromkeys(results.columns, math.nan)

        self._arrange_sets(results)
        self._choose_ranking()
        leagues = group_by_access(self.record.finished)
        self.leagues = {title: sorted(names, key=self.merit, reverse=True) for title, names in leagues.items()}
        self.ranked = list(itertools.chain(*self.leagues.values()))
        self._find_seen_sets()

    @classmethod
    def read(cls, store: RunStore) -> "RunResults":
        return cls(store.read_record(), store.read_results())

    def with_exported(self, rates: dict[str, dict[str, dict[str, Any]]]) -> "RunResults":
        """Returns a copy whose `rate` is that of the fit that `export` writes, for the rows that are in `rates`."""
        run = copy.copy(self)
        run.exported = rates
        return run

    def _choose_ranking(self) -> None:
        wanted = self.protocol.rank_by
        is_measured = any(self.has(row.name, wanted) for row in self.record.finished)
        self.ranking = wanted if is_measured else AUROC
        self.ranking_title = self.metrics[self.ranking].title
        self.ranked_on = self.title(self.main_set(self.ranking))

    def _arrange_sets(self, results: pd.DataFrame) -> None:
        uncompared = [name for name, metric in self.metrics.items() if metric.reads not in COMPARING]
        names = list(results.loc[~results["metric"].isin(uncompared), "set"].unique())
        self.tiers = [name for name in _starting(names, MEAN) if name != MEAN_OF_ALL]
        self.defects = sorted(_starting(names, DEFECT))
        self.features = sorted(_starting(names, FEATURE)) if self.parts else []
        self.breakdowns = sorted(_starting(names, BY)) if self.parts else []
        self.by_fold = {name.removeprefix(EACH_FOLD): name for name in _starting(names, EACH_FOLD)}
        derived = {MEAN_OF_ALL, *self.tiers, *self.defects, *self.features, *self.breakdowns, *self.by_fold.values()}
        self.sets = [name for name in names if name not in derived]
        self.headline = self.protocol.headline if self.protocol.headline in names else MEAN_OF_ALL
        if len(self.sets) == 1:
            self.headline = self.sets[0]
        self.headline_title = self.title(self.headline)

    def _find_seen_sets(self) -> None:
        has_learnt_outliers = any("outliers" in self.rows[name].access for name in self.ranked)
        counts = self.record.seen_classes if has_learnt_outliers else {}
        seen = {name: counts[name].seen for name in self.sets if name in counts}
        self.seen_sets = [name for name in self.members(self.main_set(self.ranking)) if seen.get(name)]
        self.unseen_sets = [name for name in seen if not seen[name]] if self.seen_sets else []

    def members(self, name: str) -> list[str]:
        """Returns the sets that a set or mean stands for."""
        tiers = {key: f"{MEAN}{tier}" for key, tier in self.record.tiers.items()}
        return [key for key in self.sets if name in (key, tiers.get(key), MEAN_OF_ALL)]

    def title(self, name: str) -> str:
        """Returns what a sentence calls a set or mean."""
        if name == ID_SET:
            return "the test folds" if len(self.record.folds) > 1 else "the test set"
        if name == MEAN_OF_ALL:
            return "the mean of all sets"
        return f"the mean of the {name.removeprefix(MEAN)} sets" if name.startswith(MEAN) else name

    def get(self, detector: str, name: str, metric: str | None = None) -> dict[str, Any] | None:
        """Returns the row of results.csv for the set `name`, if there is one. By default, of the ranking metric."""
        return self._results.get((detector, name, metric or self.ranking))

    def main_set(self, metric: str) -> str:
        """Returns the headline, or the set `test` for a metric that compares it with no other."""
        about = self.metrics.get(metric)
        return ID_SET if about and about.reads not in COMPARING else self.headline

    def main(self, detector: str, metric: str | None = None) -> dict[str, Any]:
        """Returns the row of results.csv for `main_set`. If there is none, all its figures are NaN."""
        metric = metric or self.ranking
        return self.get(detector, self.main_set(metric), metric) or self._no_result

    def rate(self, detector: str, metric: str) -> dict[str, Any]:
        """Returns the `miss_rate` or `false_alarm_rate` that a line would get: the exported fit's, or else `main`."""
        return self.exported[detector][metric] if detector in self.exported else self.main(detector, metric)

    def has_rates(self, detector: str) -> bool:
        """Tells whether a row has a threshold. The exported fit may have one where the folds are too small."""
        return not math.isnan(self.rate(detector, "miss_rate")["value"])

    def has(self, detector: str, metric: str | None = None) -> bool:
        """Tells whether a row has a value of a metric. Only AUROC and the other built-in ones of scores are certain."""
        return not math.isnan(self.main(detector, metric)["value"])

    def value(self, detector: str) -> float:
        """Returns the number that a row is ranked by, or NaN."""
        return self.main(detector)["value"]

    def merit(self, detector: str) -> tuple[float, float]:
        """Returns a key by which better rows sort higher. AUROC decides between equal values."""
        auroc = self.main(detector, AUROC)["value"]
        return merit(self.value(detector), self.metrics[self.ranking].higher_is_better), merit(auroc, True)

    def metric_on(self, sets: Collection[str]) -> str:
        """Returns the ranking metric if it was measured on any of these sets, and otherwise AUROC."""
        is_measured = any(self.get(detector, name) for detector in self.ranked for name in sets)
        return self.ranking if is_measured else AUROC

    @property
    def main_metrics(self) -> list[str]:
        """The ranking metric, and the two that every table has."""
        return list(dict.fromkeys([self.ranking, AUROC, FPR95]))

    def measured(self, sets: Iterable[str]) -> list[tuple[str, str]]:
        """Returns each of these sets with each of `main_metrics` that some row has on it."""
        pairs = itertools.product(sets, self.main_metrics)
        return [pair for pair in pairs if any(self.get(detector, *pair) for detector in self.ranked)]

    @property
    def shown_metrics(self) -> list[str]:
        """The metrics that the ranking has a column for."""
        return list(dict.fromkeys([*self.main_metrics, *self.added_metrics]))

    @property
    def in_percent(self) -> bool:
        """Whether the ranking metric is a fraction."""
        return self.metrics[self.ranking].percent

    @property
    def is_tested(self) -> bool:
        """Whether the ranking metric has intervals or tests. Without them, nothing says whether a lead is luck."""
        results = [self.main(name) for name in self.ranked]
        return any(not math.isnan(result[column]) for result in results for column in ("ci_low", "p_seeds"))

    def test_of(self, metric: str) -> str:
        """Names the test of a difference in this metric."""
        return "DeLong" if metric == AUROC else "bootstrap"

    def heading(self, metric: str) -> Text:
        """Returns a metric's title, with an arrow that points the better way."""
        about = self.metrics[metric]
        return [about.title, Notation(_ARROWS[about.higher_is_better])]

    def shown(self, detector: str, metric: str) -> str:
        """Returns a row's cell in the ranking: a metric in its own unit, with its interval if it has one."""
        return with_interval(self.main(detector, metric))

    @property
    def best(self) -> str:
        """The best row of any league. There must be a finished one."""
        return max(self.ranked, key=self.merit)

    def leading(self, count: int, among: Collection[str] | None = None) -> list[str]:
        """Chooses the best of each league, then the second best, and so on. Returns them in the ranking's order."""
        places: dict[str, int] = {}
        for names in self.leagues.values():
            eligible = [name for name in names if among is None or name in among]
            places |= {name: place for place, name in enumerate(eligible)}
        chosen = sorted(places, key=places.__getitem__)[:count]
        return [name for name in self.ranked if name in chosen]

    def as_chosen(self, detector: str, metric: str | None = None) -> dict[str, Any]:
        """Returns `main`, with an interval that allows for picking this row from all the ranked."""
        result = self.main(detector, metric)
        return allowing_for_choice(result, len(self.ranked), result[IN_PERCENT])

    def beats_guessing(self, detector: str) -> bool:
        """Tells whether a row's AUROC is surely better than guessing, though it was picked from all the ranked."""
        return beats_guessing(self.main(detector, AUROC), len(self.ranked))

    def tied(self, detector: str) -> bool:
        """Tells whether a row is not the best of its league, but cannot be told from the best."""
        return bool(self.main(detector)["p_seeds"] >= ALPHA)

    def tied_through_seeds(self, detector: str) -> bool:
        """Tells whether only the uncertain spread over seeds keeps a row from being told from the best."""
        return self.tied(detector) and bool(self.main(detector)["p_holm"] < ALPHA)

    def league_of(self, detector: str) -> list[str]:
        """Returns the rows that are ranked together with this one, itself included, the best first."""
        league = next(names for names in self.leagues.values() if detector in names)
        return list(filter(self.has, league))

    def is_alone(self, detector: str) -> bool:
        """Tells whether a row is ranked against no other, and so is not the best of anything."""
        return self.league_of(detector) == [detector]

    def place(self, detector: str) -> str:
        """Returns a row's rank in its league, with ≈ if it is `tied`. A row that is alone or has no value has none."""
        if self.is_alone(detector) or not self.has(detector):
            return NONE
        rank = self.league_of(detector).index(detector) + 1
        return f"{rank} ≈" if self.tied(detector) else str(rank)

    def description(self, detector: str) -> str:
        """Returns what a row is, such as "0.7M parameters at 16 px", or "" if the run did not record it."""
        return self.rows[detector].description

    def is_timed(self, detector: str) -> bool:
        """Tells whether a row was computed by oodbench. Another tool's scores have no timings."""
        return self.rows[detector].use != EXTERNAL

    def speed(self, detector: str) -> float:
        """Returns the samples scored in a second."""
        cells = self.rows[detector].cells
        return sum(cell.scored for cell in cells) / max(sum(cell.score_seconds for cell in cells), 1e-9)

    def fit_seconds(self, detector: str) -> float:
        """Returns the mean time of one fit."""
        return mean(cell.fit_seconds for cell in self.rows[detector].cells)

    def hardware(self, *detectors: str) -> str:
        """Names all that these rows ran on."""
        cells = itertools.chain(*(self.rows[name].cells for name in detectors))
        return "; ".join(dict.fromkeys(cell.hardware for cell in cells))


def _starting(names: list[str], prefix: str) -> list[str]:
    return [name for name in names if name.startswith(prefix)]
