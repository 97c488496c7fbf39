"""The leaderboard's sections for a cross-validation on parts."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from oodbench.report.board import Board
from oodbench.report.text import NONE, escape, percent, table, value_of
from oodbench.stats.estimates import DEFECT

FEW = 30  # bad samples, below which an AUROC is marked


def sections(board: Board) -> Iterator[str]:
    if not (board.protocol["data"].get("table") and board.ranked):
        return
    folds = len(board.record["folds"])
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
    if board.defects:
        yield "## AUROC by defect"
        counts = [int((board.get(board.ranked[0], name) or {})["n_ood"]) for name in board.defects]
        header = [
            f"{escape(d.removeprefix(DEFECT))} ({n}{' †' * (n < FEW)})"
            for d, n in zip(board.defects, counts, strict=True)
        ]
        rows = [
            [escape(name), *(value_of(board.get(name, defect)) for defect in board.defects)] for name in board.ranked
        ]
        yield table(["Detector", *header], rows)
        yield (
            "Each kind, with its number of samples, against all good ones."
            + f" † Fewer than {FEW}: too few to rely on." * (min(counts) < FEW)
        )


def _metrics(board: Board, title: str, metrics: Mapping[str, str], remark: str) -> Iterator[str]:
    found = {name: [board.get(name, board.headline, metric) for metric in metrics.values()] for name in board.ranked}
    if rows := [[escape(name), *map(_spread, results)] for name, results in found.items() if any(results)]:
        yield f"## {title}"
        yield table(["Detector", *metrics], rows)
        yield f"Mean ± sd over folds, in percent. {remark}"


def _spread(result: Mapping[str, Any] | None) -> str:
    return f"{percent(result['value'])} ± {percent(result['fold_sd'])}" if result else NONE


def _p(value: float) -> str:
    return NONE if math.isnan(value) else f"{value:.3f}" if value >= 0.001 else "&lt; 0.001"
