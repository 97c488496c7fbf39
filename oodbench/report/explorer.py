"""The per-sample data behind the interactive parts of report.html.

A score is sent as its level: the number of selectable thresholds below it. So the page counts mistakes exactly, from
one or two bytes a score. `web/data.js` reads what this module makes.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oodbench.report.board import Board
from oodbench.report.colours import colours
from oodbench.stats import levels
from oodbench.stats.breakdown import BY
from oodbench.stats.estimates import SHIFTED, Estimate, Thresholds
from oodbench.stats.results import with_means
from oodbench.stats.score_matrix import ScoreMatrix, confidently_wrong
from oodbench.store.records import EXTERNAL

MAX_DETECTORS = 64
MAX_SCORES = 4_200_000  # of all detectors together; rows at the bottom of the ranking are left out beyond that
FEW_SCORES = 400_000  # up to which a level has two bytes
FINE_THRESHOLDS, COARSE_THRESHOLDS = 2047, 255


@dataclass(frozen=True)
class Measured:
    """What the statistics of a run were computed from, and their estimates."""

    scores: pd.DataFrame
    estimates: Mapping[tuple[str, str], Estimate]
    thresholds: Thresholds


@dataclass(frozen=True)
class Explorer:
    detectors: list[str]
    samples: pd.DataFrame
    facts: dict[str, Any]  # JSON values
    levels: np.ndarray  # a row for each detector, a column for each sample


@dataclass(frozen=True)
class View:
    """Samples that share a threshold: all folds of a cross-validation, or else one fold."""

    name: str
    folds: dict[int, slice]  # where each fold's samples are, by its number
    holds_bad: bool  # whether export has held-out bad samples, from which to set a recall

    @property
    def span(self) -> slice:
        slices = list(self.folds.values())
        return slice(slices[0].start, slices[-1].stop)

    def facts(self) -> dict[str, Any]:
        place = {"start": self.span.start, "stop": self.span.stop}
        return {"name": self.name, "folds": len(self.folds), "holdsBad": self.holds_bad, **place}


def explore(board: Board, measured: Measured) -> Explorer:
    sample_count = len(measured.scores) / sum(board.main(name)["seeds"] for name in board.ranked)
    names = board.leading(min(MAX_DETECTORS, max(2, int(MAX_SCORES / sample_count))))
    matrix = ScoreMatrix.of(measured.scores, names)
    is_fine = matrix.scores.size <= FEW_SCORES
    limit = FINE_THRESHOLDS if is_fine else COARSE_THRESHOLDS
    all_levels = np.zeros(matrix.scores.shape, "<u2" if is_fine else "u1")
    views, colour_of, detectors = _views(board, matrix), colours(board), []
    for number, (name, seed) in enumerate(zip(names, matrix.seeds, strict=True)):
        scales = []
        for view in views:
            scores = _scores_in(view, matrix.scores[number], matrix.is_ood)
            threshold = measured.thresholds.get((name, seed, min(view.folds))) if len(view.folds) == 1 else None
            scale = _scale(scores, matrix.is_ood[view.span], threshold, limit, board.protocol["false_alarm"])
            all_levels[number, view.span] = levels.levels(scores, np.array(scale["thresholds"]))
            scales.append(scale)
        about = {"name": name, "colour": colour_of[name], "seed": seed, "seeds": int(board.main(name)["seeds"])}
        detectors.append(about | {"external": board.rows[name].use == EXTERNAL, "scales": scales})
    facts = {
        "sides": board.sides,
        "merged": bool(board.record.merged),
        "leftOut": len(board.ranked) - len(names),
        "best": names.index(max(names, key=board.auroc)),
        "levelBytes": all_levels.itemsize,
        "detectors": detectors,
        "views": [view.facts() for view in views],
        "names": matrix.samples["sample"].tolist(),
        "isBad": matrix.is_ood.astype(int).tolist(),
        "groups": pd.factorize(matrix.samples["group"])[0].tolist(),
        "votes": confidently_wrong(matrix).tolist(),
        "columns": list(_columns(board, matrix.samples)),
        "differences": list(_differences(board, measured, names)),
    }
    return Explorer(names, matrix.samples, facts, all_levels)


def _views(board: Board, matrix: ScoreMatrix) -> list[View]:
    folds = {}
    for positions in matrix.positions_by("fold"):
        folds[int(matrix.samples["fold"][positions[0]])] = slice(int(positions[0]), int(positions[-1]) + 1)
    table, records = board.protocol["data"].get("table"), board.record.folds
    if table and not table["split"]:
        return [View("", folds, holds_bad=True)]
    return [View(records[n].name, {n: span}, records[n].holdout_outliers > 0) for n, span in folds.items()]


def _scores_in(view: View, scores: np.ndarray, is_ood: np.ndarray) -> np.ndarray:
    """Returns a detector's scores in a view. Several folds have a fit each, so their scales are made alike."""
    if len(view.folds) == 1:
        return scores[view.span]
    return np.concatenate([levels.on_a_common_scale(scores[span], is_ood[span]) for span in view.folds.values()])


def _scale(
    scores: np.ndarray, is_ood: np.ndarray, calibrated: float | None, limit: int, false_alarm: float
) -> dict[str, Any]:
    """Returns the selectable thresholds, and which of them start the page and bound the histogram's bins."""
    good, bad = scores[~is_ood], scores[is_ood]
    start = float(np.quantile(good, 1 - false_alarm, method="inverted_cdf")) if calibrated is None else calibrated
    edges = levels.histogram_edges(good, bad, [start])
    thresholds = levels.choose_thresholds(good, bad, np.append(edges, start), limit)
    return {
        "thresholds": thresholds.tolist(),
        "edges": levels.levels(edges, thresholds).tolist(),
        "start": int(np.searchsorted(thresholds, start)),
        "calibrated": calibrated is not None,
        "complete": bool(np.isin(scores, thresholds).all()),
    }


def _columns(board: Board, samples: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yields each column that describes the samples, with the choices of its filter. The first one starts the page.

    A choice lists the values that it keeps among the `good` and among the `bad` samples. A side not named stays whole.
    """
    for column in ["set", "defect", "feature", *(name for name in samples if name.startswith(BY))]:
        if column not in samples or samples[column].isna().all():
            continue
        codes, found = pd.factorize(samples[column].fillna("").astype(str), sort=True)
        values = list(found)
        if column == "set":
            choices = _set_choices(board, values)
        elif column == "defect":
            choices = [{"title": "all"}, *({"title": v, "bad": [code]} for code, v in enumerate(values) if v)]
        else:
            each = ({"title": v or "(blank)", "good": [code], "bad": [code]} for code, v in enumerate(values))
            choices = [{"title": "all"}, *each]
        title = column.removeprefix(BY) if column.startswith(BY) else column.title()
        about = {"key": column, "title": title, "values": values, "codes": codes.tolist()}
        yield about | {"choices": choices if len(choices) > 2 else choices[:1]}


def _set_choices(board: Board, values: list[str]) -> list[dict[str, Any]]:
    """The first choice is what the rows are ranked on."""
    headline = [values.index(name) for name in board.members(board.headline) if name in values]
    offered = {", ".join(values[code] for code in headline): headline}
    offered |= {name: [values.index(name)] for name in board.sets if name in values}
    choices: list[dict[str, Any]] = [{"title": title, "bad": codes} for title, codes in offered.items()]
    for code, name in enumerate(values):
        if name.startswith(SHIFTED):
            choices.append({"title": name, "good": [code], "bad": headline})
    return [*choices, {"title": "all"}]


def _differences(board: Board, measured: Measured, names: list[str]) -> Iterator[dict[str, Any]]:
    """Yields, for each set, what `oodbench compare` gives for each detector and each later one."""
    by_set = with_means(measured.estimates, board.record.tiers)
    means = [name for name in dict.fromkeys([*board.tiers, board.headline]) if len(board.members(name)) > 1]
    for name in [*board.sets, *means]:
        found = [by_set[name][detector] for detector in names]
        pairs = {}
        for first, second in itertools.combinations(range(len(names)), 2):
            pairs[f"{first},{second}"] = [float(f"{number:.7g}") for number in found[first].minus(found[second])]
        yield {"title": board.title(name), "auroc": [one.auroc for one in found], "pairs": pairs}
