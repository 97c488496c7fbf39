"""The leaderboard's sections for a cross-validation on parts."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from oodbench.report.content.document import Block, Heading, Paragraph, Table
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE, percent, value_of, with_interval
from oodbench.stats.breakdown import BY

FEW = 30  # good or bad samples, below which an AUROC is marked
IN_A_TABLE = 8


def parts_sections(board: RunResults) -> Iterator[Block]:
    if not (board.parts and board.ranked):
        return
    if (folds := len(board.record.folds)) > 1:
        results = {name: board.main(name) for name in board.ranked}
        rows = [[name, _spread(main), _p(main["p_t"]), _p(main["p_wilcoxon"])] for name, main in results.items()]
        yield Heading("Over folds")
        yield Table(["Detector", "AUROC ± sd", "p, paired t", "p, Wilcoxon"], rows)
        yield Paragraph(
            "Each row is tested against the best with the same access, with Holm's correction. "
            f"Over {folds} folds, Wilcoxon's two-sided p cannot go below {2 / 2**folds:.3g}."
        )
    rates = {"Accuracy": "accuracy", "F1": "f1", "Precision": "precision", "Recall": "recall"}
    source = "leave-one-out scores set" if board.leaving_one_out else "the holdout sets"
    threshold = "each fold's threshold" if folds > 1 else "the threshold"
    remark = f"Bad is the positive class, and {source} {threshold}."
    yield from _metrics(board, "Verdicts", rates, remark)
    pixels = {"Pixel AUROC": "pixel_auroc", "AUPRO": "aupro"}
    yield from _metrics(board, "Localisation", pixels, "AUPRO is taken up to a false-positive rate of 30%.")
    yield from _subsets(board, "defect", board.defects, "Each kind, with its number of samples, against all good ones.")
    remark = "The bad rows of each feature, with their number, against its good rows, in the folds that have both."
    yield from _subsets(board, "feature", board.features, remark)
    yield from _breakdowns(board)
    yield from _locator(board)


def _breakdowns(board: RunResults) -> Iterator[Block]:
    columns: dict[str, list[str]] = {}
    for name in board.breakdowns:
        columns.setdefault(name.removeprefix(BY).partition("=")[0], []).append(name)
    for column, names in columns.items():
        if len(names) == 1:
            continue
        rows = []
        for detector, name in itertools.product(board.ranked, names):
            results = [board.get(detector, name, metric) for metric in ("auroc", "false_alarm_rate", "miss_rate")]
            if found := next(filter(None, results), None):
                counts = [f"{int(found[side]):,}" for side in ("n_id", "n_ood")]
                rows.append([detector, name.partition("=")[2], *counts, *map(with_interval, results)])
        yield Heading(f"By {column}")
        yield Table(["Detector", column, "Good", "Bad", "AUROC", "False alarms", "Missed"], rows, 2)
        yield Paragraph(
            "In percent, with 95% intervals. AUROC is from the folds in which a value has both good and bad rows. "
            "The rates are at each fold's one threshold."
        )


def _subsets(board: RunResults, kind: str, names: list[str], remark: str) -> Iterator[Block]:
    if not names:
        return
    header, footnote = [], ""
    for name in names:
        result, mark = board.get(board.ranked[0], name) or {}, ""
        if min(result["n_ood"], result["n_id"]) < FEW:
            mark, footnote = " †", f" † Fewer than {FEW}: too few to rely on."
        header.append(f"{name.partition(':')[2]} ({int(result['n_ood'])}{mark})")
    yield Heading(f"AUROC by {kind}")
    for start in range(0, len(names), IN_A_TABLE):
        part = slice(start, start + IN_A_TABLE)
        rows = [[row, *(value_of(board.get(row, name)) for name in names[part])] for row in board.ranked]
        yield Table(["Detector", *header[part]], rows)
    yield Paragraph(remark + footnote)


def _locator(board: RunResults) -> Iterator[Block]:
    if not board.record.locator:
        return
    rows = []
    for fold, found in zip(board.record.folds, board.record.locator, strict=True):
        missed = [f"{found.missed_good} of {found.good}", f"{found.missed_bad} of {found.bad}"]
        rows.append([fold.name, percent(found.map50), *missed, str(found.missed_training)])
    yield Heading("Locator")
    yield Table(["Fold", "mAP@0.5", "Good rows missed", "Bad rows missed", "Training rows missed"], rows)
    yield Paragraph(
        "Every detector saw the detected boxes. mAP is measured on each fold's test images, against labelled boxes."
    )


def _metrics(board: RunResults, title: str, metrics: Mapping[str, str], remark: str) -> Iterator[Block]:
    found = {name: [board.get(name, board.headline, metric) for metric in metrics.values()] for name in board.ranked}
    if rows := [[name, *map(_spread, results)] for name, results in found.items() if any(results)]:
        yield Heading(title)
        yield Table(["Detector", *metrics], rows)
        unit = "Mean ± sd over folds, in percent" if len(board.record.folds) > 1 else "In percent"
        yield Paragraph(f"{unit}. {remark}")


def _spread(result: Mapping[str, Any] | None) -> str:
    return f"{value_of(result)} ± {percent(result['fold_sd'])}" if result and result["folds"] > 1 else value_of(result)


def _p(value: float) -> str:
    if math.isnan(value):
        return NONE
    return f"{value:.3f}" if value >= 0.001 else "< 0.001"
