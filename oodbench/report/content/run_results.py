"""A run's record and results, arranged for presentation."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from oodbench.files.local_paths import LocalPaths
from oodbench.report.content.text import join
from oodbench.run_directory.records import RowRecord, RunRecord
from oodbench.set_names import ID_SET
from oodbench.stats.breakdown import BY
from oodbench.stats.estimates import DEFECT, FEATURE
from oodbench.stats.intervals.selection import allowing_for_choice, beats_guessing
from oodbench.stats.metrics import mistakes
from oodbench.stats.results import MEAN, MEAN_OF_ALL

ALPHA = 0.05
_ACCESS = {
    "labels": "class labels",
    "outliers": "outliers in training",
    "tuning": "outliers in tuning",
    "pretrained": "pretrained weights",
    "undeclared": "access that was not declared",
}


def group_by_access(rows: list[RowRecord]) -> dict[str, list[str]]:
    """Returns the leagues: the names of rows that had access to the same things, the least first."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: len(row.access)):
        used = join([_ACCESS.get(item, item) for item in row.access])
        found[f"With {used or 'unlabelled training data only'}"].append(row.name)
    return found


def group_by_sweep(rows: list[RowRecord]) -> dict[str, list[str]]:
    """Returns the names of the rows of each entry that has several."""
    found = defaultdict(list)
    for row in rows:
        found[row.entry].append(row.name)
    return {entry: names for entry, names in found.items() if len(names) > 1}


class RunResults:
    def __init__(self, record: Mapping[str, Any], results: pd.DataFrame) -> None:
        self.record = RunRecord.model_validate(record)
        self.protocol = self.record.protocol
        self.local_paths = LocalPaths(self.protocol)
        self.rows = {row.name: row for row in self.record.rows}
        self._results = {(r["detector"], r["set"], r["metric"]): r for r in results.to_dict("records")}
        self.counts_seeds = "p_seeds" in results
        self.parts = bool(self.protocol["data"].get("table"))
        self.sides = ("good", "bad") if self.parts else ("in-distribution", "OOD")  # the words for the two labels
        self.synthetic = any(source.synthetic for source in self.record.data.values())
        present = list(dict.fromkeys(results.loc[~results["metric"].isin(mistakes.METRICS), "set"]))
        self.features = sorted(name for name in present if name.startswith(FEATURE) and self.parts)
        self.breakdowns = sorted(name for name in present if name.startswith(BY) and self.parts)
        subsets = {*self.features, *self.breakdowns}
        self.sets = [name for name in present if not name.startswith((MEAN, DEFECT)) and name not in subsets]
        self.defects = sorted(name for name in present if name.startswith(DEFECT))
        self.tiers = [name for name in present if name.startswith(MEAN) and name != MEAN_OF_ALL]
        self.headline = self.protocol["headline"] if self.protocol["headline"] in present else MEAN_OF_ALL
        if len(self.sets) == 1:
            self.headline = self.sets[0]
        self.headline_title = self.title(self.headline)
        self.sweeps = group_by_sweep(self.record.finished)
        leagues = group_by_access(self.record.finished)
        self.leagues = {title: sorted(names, key=self.auroc, reverse=True) for title, names in leagues.items()}
        self.leaving_one_out = [row for row in self.record.finished if any(cell.left_out for cell in row.cells)]
        self.ranked = [name for names in self.leagues.values() for name in names]

    def get(self, detector: str, name: str, metric: str = "auroc") -> dict[str, Any] | None:
        return self._results.get((detector, name, metric))

    def main(self, detector: str, metric: str = "auroc") -> dict[str, Any]:
        """Returns the result on the headline, which is the set that rows are ranked by."""
        return self._results[detector, self.headline, metric]

    def as_chosen(self, detector: str) -> dict[str, Any]:
        """Returns the AUROC on the headline, with an interval that allows for picking this row from all the ranked."""
        return allowing_for_choice(self.main(detector), len(self.ranked))

    def beats_guessing(self, detector: str) -> bool:
        return beats_guessing(self.main(detector), len(self.ranked))

    def auroc(self, detector: str) -> float:
        return self.main(detector)["value"]

    def tied(self, detector: str) -> bool:
        """A row is tied if it is not the best of its league, but cannot be told from the best."""
        return bool(self.main(detector)["p_seeds" if self.counts_seeds else "p_holm"] >= ALPHA)

    def leading(self, count: int, among: Collection[str] | None = None) -> list[str]:
        """Chooses the best of each league, then the second best, and so on. Returns them in the ranking's order."""
        leagues = [[name for name in names if among is None or name in among] for names in self.leagues.values()]
        places = sorted((place for names in leagues for place in enumerate(names)), key=lambda place: place[0])
        chosen = {name for _, name in places[:count]}
        return [name for name in self.ranked if name in chosen]

    def members(self, name: str) -> list[str]:
        """Returns the sets that a set or mean stands for."""
        tiers = {key: f"{MEAN}{tier}" for key, tier in self.record.tiers.items()}
        return [key for key in self.sets if name in (key, tiers.get(key), MEAN_OF_ALL)]

    def title(self, name: str) -> str:
        if name == ID_SET:
            return "the test folds" if len(self.record.folds) > 1 else "the test set"
        if name == MEAN_OF_ALL:
            return "the mean of all sets"
        return f"the mean of the {name.removeprefix(MEAN)} sets" if name.startswith(MEAN) else name

    def speed(self, detector: str) -> float:
        """Returns the samples scored in a second."""
        cells = self.rows[detector].cells
        return sum(cell.scored for cell in cells) / max(sum(cell.score_seconds for cell in cells), 1e-9)
