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

from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.colours import colours
from oodbench.report.page import export_offers
from oodbench.run_directory.records import EXTERNAL
from oodbench.stats import levels
from oodbench.stats.breakdown import BY
from oodbench.stats.estimates import SHIFTED, Estimate, Thresholds
from oodbench.stats.results import with_means
from oodbench.stats.score_matrix import ScoreMatrix, confidently_wrong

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
    calibration: pd.DataFrame | None = None  # the scores that set those thresholds
    final_fit: pd.DataFrame | None = None  # after a cross-validation, those that will set a bundle's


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

    @property
    def span(self) -> slice:
        slices = list(self.folds.values())
        return slice(slices[0].start, slices[-1].stop)

    def facts(self) -> dict[str, Any]:
        place = {"start": self.span.start, "stop": self.span.stop}
        return {"name": self.name, "folds": len(self.folds), **place}


def explore(board: RunResults, measured: Measured) -> Explorer:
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
            obstacle = _export_obstacle(board, name, view)
            offers = [] if obstacle else _offers(board, measured, name, seed, view)
            start = offers[0]["position"] if offers else None
            if len(view.folds) == 1:
                start = measured.thresholds.get((name, seed, min(view.folds)))
            scale = _scale(scores, matrix.is_ood[view.span], start, limit, board.protocol["false_alarm"])
            scale |= {"obstacle": obstacle, "offers": offers}
            all_levels[number, view.span] = levels.levels(scores, np.array(scale["thresholds"]))
            scales.append(scale)
        about = {"name": name, "colour": colour_of[name], "seed": seed, "seeds": int(board.main(name)["seeds"])}
        detectors.append(about | {"scales": scales})
    facts = {
        "sides": board.sides,
        "merged": bool(board.record.merged),
        "pluginFiles": board.record.plugin_files,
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


def _views(board: RunResults, matrix: ScoreMatrix) -> list[View]:
    folds = {}
    for positions in matrix.positions_by("fold"):
        folds[int(matrix.samples["fold"][positions[0]])] = slice(int(positions[0]), int(positions[-1]) + 1)
    table, records = board.protocol["data"].get("table"), board.record.folds
    if table and not table["split"]:
        return [View("", folds)]
    return [View(records[n].name, {n: span}) for n, span in folds.items()]


def _export_obstacle(board: RunResults, name: str, view: View) -> str:
    row = board.rows[name]
    if row.use == EXTERNAL:
        return "These scores come from another tool, so there is nothing to export."
    if row.export_obstacles is None:
        return "This run does not record what `oodbench export` would give. Run the protocol again to see it here."
    obstacle = row.export_obstacles[min(view.folds)]
    return obstacle and f"{name} cannot be exported: {obstacle}"


def _offers(board: RunResults, measured: Measured, name: str, seed: int, view: View) -> list[dict[str, Any]]:
    """Returns the export commands for a row. Each has the `position` of its threshold among the view's scores."""
    fold = min(view.folds)
    table = measured.final_fit if len(view.folds) > 1 else measured.calibration
    if table is None or seed != board.rows[name].cells[0].seed:
        return []
    table = table[(table["detector"] == name) & (table["seed"] == seed)]
    if len(view.folds) > 1:
        calibration = export_offers.after_cross_validation(table)
    else:
        scores = measured.scores
        scores = scores[(scores["detector"] == name) & (scores["seed"] == seed) & (scores["fold"] == fold)]
        made_up = (board.protocol["data"].get("table") or {}).get("made_up_defects", False)
        calibration = export_offers.after_fixed_split(table[table["fold"] == fold], scores, made_up)
    offers = calibration.offers(board.protocol["false_alarm"])
    positions = np.array([offer["threshold"] for offer in offers])
    if offers and len(view.folds) > 1:
        positions = _like_a_fold(positions, calibration.good.scores)
    return [offer | {"position": position} for offer, position in zip(offers, positions.tolist(), strict=True)]


def _like_a_fold(thresholds: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Returns the final fit's thresholds on the folds' common scale."""
    is_threshold = np.repeat([False, True], [len(good), len(thresholds)])
    return levels.on_a_common_scale(np.concatenate([good, thresholds]), is_threshold)[is_threshold]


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
        "thresholds": _shortened(thresholds, scores).tolist(),
        "edges": levels.levels(edges, thresholds).tolist(),
        "start": int(np.searchsorted(thresholds, start)),
        "calibrated": calibrated is not None,
        "complete": bool(np.isin(scores, thresholds).all()),
    }


def _shortened(thresholds: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rounds each threshold up to five digits, or to as many more as keep it below the next score and threshold.

    So the page can print a threshold whole, and the printed number gives the printed counts.
    """
    stops = np.append(np.unique(np.concatenate([thresholds, scores])), np.inf)
    ceilings = stops[np.searchsorted(stops, thresholds, "right")]
    exponents = np.floor(np.log10(np.abs(thresholds), out=np.zeros(len(thresholds)), where=thresholds != 0))
    short = thresholds.copy()
    for digits in range(15, 4, -1):
        decimals = np.clip(digits - 1 - exponents, 0, 22)  # 1e22 is the last power of ten that a float holds exactly
        rounded = np.ceil(thresholds * 10**decimals) / 10**decimals
        short = np.where((thresholds <= rounded) & (rounded < ceilings), rounded, short)
    return short


def _columns(board: RunResults, samples: pd.DataFrame) -> Iterator[dict[str, Any]]:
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


def _set_choices(board: RunResults, values: list[str]) -> list[dict[str, Any]]:
    """The first choice is what the rows are ranked on."""
    headline = [values.index(name) for name in board.members(board.headline) if name in values]
    offered = {", ".join(values[code] for code in headline): headline}
    offered |= {name: [values.index(name)] for name in board.sets if name in values}
    choices: list[dict[str, Any]] = [{"title": title, "bad": codes} for title, codes in offered.items()]
    for code, name in enumerate(values):
        if name.startswith(SHIFTED):
            choices.append({"title": name, "good": [code], "bad": headline})
    return [*choices, {"title": "all"}]


def _differences(board: RunResults, measured: Measured, names: list[str]) -> Iterator[dict[str, Any]]:
    """Yields, for each set, what `oodbench compare` gives for each detector and each later one."""
    by_set = with_means(measured.estimates, board.record.tiers)
    means = [name for name in dict.fromkeys([*board.tiers, board.headline]) if len(board.members(name)) > 1]
    for name in [*board.sets, *means]:
        found = [by_set[name][detector] for detector in names]
        pairs = {}
        for first, second in itertools.combinations(range(len(names)), 2):
            pairs[f"{first},{second}"] = [float(f"{number:.7g}") for number in found[first].minus(found[second])]
        yield {"title": board.title(name), "auroc": [one.auroc for one in found], "pairs": pairs}
