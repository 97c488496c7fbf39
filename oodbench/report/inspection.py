"""The leaderboard's sections for a cross-validation on parts."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from oodbench.report.board import Board
from oodbench.report.text import NONE, escape, percent, table, value_of

FEW = 30  # good or bad samples, below which an AUROC is marked
IN_A_TABLE = 8


def sections(board: Board) -> Iterator[str]:
    if not (board.parts and board.ranked):
        return
    folds = len(board.record["folds"])
    if folds > 1:
        yield "## Over folds"
        rows = [
            [escape(name), _spread(board.main(name)), *(_p(board.main(name)[key]) for key in ("p_t", "p_wilcoxon"))]
            for name in board.ranked
        ]
        yield table(["Detector", "AUROC ± sd", "p, paired t", "p, Wilcoxon"], rows)
        yield (
            "Each row is tested against the best with the same access, with Holm's correction. "
            f"Over {folds} folds, Wilcoxon's two-sided p cannot go below {2 / 2**folds:.3g}."
        )
    threshold = {"Accuracy": "accuracy", "F1": "f1", "Precision": "precision", "Recall": "recall"}
    yield from _metrics(
        board, "Verdicts", threshold, "Bad is the positive class, and each fold's holdout sets its threshold."
    )
    pixels = {"Pixel AUROC": "pixel_auroc", "AUPRO": "aupro"}
    yield from _metrics(board, "Localisation", pixels, "AUPRO is taken up to a false-positive rate of 30%.")
    yield from _subsets(board, "defect", board.defects, "Each kind, with its number of samples, against all good ones.")
    remark = "The bad rows of each feature, with their number, against its good rows, in the folds that have both."
    yield from _subsets(board, "feature", board.features, remark)
    yield from _locator(board)


def _subsets(board: Board, kind: str, names: list[str], remark: str) -> Iterator[str]:
    if not names:
        return
    yield f"## AUROC by {kind}"
    results = [board.get(board.ranked[0], name) or {} for name in names]
    few = [min(result["n_ood"], result["n_id"]) < FEW for result in results]
    header = [
        f"{escape(name.partition(':')[2])} ({int(result['n_ood'])}{' †' * mark})"
        for name, result, mark in zip(names, results, few, strict=True)
    ]
    for start in range(0, len(names), IN_A_TABLE):
        part = slice(start, start + IN_A_TABLE)
        rows = [[escape(row), *(value_of(board.get(row, name)) for name in names[part])] for row in board.ranked]
        yield table(["Detector", *header[part]], rows)
    yield remark + f" † Fewer than {FEW}: too few to rely on." * any(few)


def _locator(board: Board) -> Iterator[str]:
    if not (located := board.record.get("locator")):
        return
    yield "## Locator"
    rows = [
        [
            escape(fold["name"]),
            percent(facts["map50"]),
            *(f"{facts[f'missed_{kind}']} of {facts[kind]}" for kind in ("good", "bad")),
            facts["missed_training"],
        ]
        for fold, facts in zip(board.record["folds"], located, strict=True)
    ]
    yield table(["Fold", "mAP@0.5", "Good rows missed", "Bad rows missed", "Training rows missed"], rows)
    yield "Every detector saw the detected boxes. mAP is measured on each fold's test images, against labelled boxes."


def _metrics(board: Board, title: str, metrics: Mapping[str, str], remark: str) -> Iterator[str]:
    found = {name: [board.get(name, board.headline, metric) for metric in metrics.values()] for name in board.ranked}
    if rows := [[escape(name), *map(_spread, results)] for name, results in found.items() if any(results)]:
        yield f"## {title}"
        yield table(["Detector", *metrics], rows)
        yield f"Mean ± sd over folds, in percent. {remark}"


def _spread(result: Mapping[str, Any] | None) -> str:
    return f"{value_of(result)} ± {percent(result['fold_sd'])}" if result and result["folds"] > 1 else value_of(result)


def _p(value: float) -> str:
    return NONE if math.isnan(value) else f"{value:.3f}" if value >= 0.001 else "&lt; 0.001"
