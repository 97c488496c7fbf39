"""What a reader must know before trusting a leaderboard. Plain text, for documents and the terminal alike."""

from collections import defaultdict
from collections.abc import Iterator

from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import join
from oodbench.run_directory.records import EXTERNAL, RowRecord
from oodbench.stats.thresholds.conformal import least_samples, supported_rate

NEAR_CHANCE = 0.15  # share of the way from guessing to perfect


def warnings(board: RunResults) -> Iterator[str]:
    record = board.record
    yield from (f"{row.name} failed: {row.reason}" for row in record.rows if row.status == "failed")
    yield from record.warnings
    for name in board.ranked:
        if board.as_chosen(name)["ci_high"] < 0.5:
            yield (
                f"{name} is worse than chance on {board.headline_title}. It is reported as measured; "
                "check that its sign is not reversed (higher must mean more anomalous)."
            )
    good, bad = sum(fold.missed_good for fold in record.locator), sum(fold.missed_bad for fold in record.locator)
    if good or bad:
        counted = "They count as rejected, as on a line: the good ones are false alarms, and the bad ones are caught."
        if not record.counts_missed_rows:
            counted = "They are left out of every figure. Run the protocol again to count them."
        yield f"The locator missed {good} good and {bad} bad test rows. {counted}"
    worst_last = sorted(record.backbones, key=lambda backbone: -(backbone.accuracy or 0))
    for backbone in {backbone.name: backbone for backbone in worst_last}.values():  # of its seeds and folds
        chance = 1 / backbone.classes
        if backbone.accuracy is not None and backbone.accuracy < chance + NEAR_CHANCE * (1 - chance):
            yield (
                f"The backbone {backbone.name} is near chance, at {backbone.accuracy:.1%} accuracy. "
                "Check its weights, its mean and std, and the order of the classes."
            )


def caveats(board: RunResults) -> Iterator[str]:
    record = board.record
    if board.synthetic:
        what = "The data is" if record.data["good"].synthetic else "The defects are"
        yield f"{what} synthetic. These figures do not say how a detector does on real defects."
    if record.profile == "smoke":
        yield "The smoke profile only shows that everything runs. Its figures mean little."
    if record.partial_sets and board.parts:
        present = (
            f" It has {join([fold.name for fold in record.folds])}."
            if board.protocol["data"]["table"]["category"]
            else ""
        )
        yield f"A partial copy, not the whole official set.{present}"
    elif record.partial_sets:
        yield f"Partial copies, not the official sets: {join(record.partial_sets)}."
    if shifted := list(board.protocol["data"].get("shifted") or ()):
        yield f"Full spectrum: the in-distribution side is the test set together with {join(shifted)}."
    if record.not_run:
        yield f"Not run, for lack of data: {join(record.not_run)}."


def remarks(board: RunResults) -> Iterator[str]:
    record = board.record
    for row in record.rows:
        if row.status == "skipped":
            yield f"{row.name} was skipped: {row.reason}."
        yield from (f"{row.name}: {note}" for note in row.notes)
        choices = [", ".join(f"{key} = {value}" for key, value in cell.tuned.items()) for cell in row.cells]
        if any(choices):
            yield f"{row.name} was tuned on validation data to {'; '.join(dict.fromkeys(choices))}."
    for backbone in record.backbones:
        yield from (f"The backbone {backbone.name}: {note}" for note in backbone.notes)
    yield from _few_images(board)
    yield from missing_thresholds(board)
    yield from record.notes


def _few_images(board: RunResults) -> Iterator[str]:
    false_alarm = board.protocol["false_alarm"]
    if shots := board.protocol["data"].get("shots"):
        yield f"Each fit had only {join(list(map(str, shots)))} of the training samples, drawn by its seed."
    for count in sorted({_calibration_parts(board, row) for row in board.leaving_one_out}):
        rate = supported_rate(count, false_alarm)
        remark = f"Leave-one-out scores set the threshold. {count} good parts support {rate * 100:.3g}% false alarms"
        if rate > false_alarm:
            remark += f" at best, which is used; {false_alarm * 100:g}% needs {least_samples(false_alarm)}"
        yield f"{remark}."


def _calibration_parts(board: RunResults, row: RowRecord) -> int:
    """Returns the fewest parts that set any of the row's thresholds. Earlier releases recorded only the samples."""
    return min(cell.calibration_parts or board.record.folds[cell.fold].holdout + cell.left_out for cell in row.cells)


def missing_thresholds(board: RunResults) -> Iterator[str]:
    """Yields for each cause the rows that it leaves without a threshold, and what would give them one."""
    names = defaultdict(list)
    for row in board.record.finished:
        if row.no_threshold:
            names[row.no_threshold].append(row.name)
        elif row.use != EXTERNAL and not board.get(row.name, board.headline, "false_alarm_rate"):
            names["the holdout is too small for the false-alarm rate."].append(row.name)  # the run gives no reason
    for reason, rows in names.items():
        whose = "No threshold is set" if len(rows) == len(board.ranked) else f"No threshold is set for {join(rows)}"
        yield f"{whose}: {reason}"
