"""What a reader must know before trusting a leaderboard. Plain text, for the Markdown and the terminal alike."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodbench.report.board import Board, join
from oodbench.stats.thresholds import least_samples

NEAR_CHANCE = 0.15  # share of the way from guessing to perfect


def is_partial(source: Mapping[str, Any]) -> bool:
    return source["official"] not in (None, source["available"])


def warnings(board: Board) -> Iterator[str]:
    for name, row in board.rows.items():
        if row["status"] == "failed":
            yield f"{name} failed: {row['reason']}"
    for name in board.ranked:
        if board.main(name)["ci_high"] < 0.5:
            yield (
                f"{name} is worse than chance on {board.title(board.headline)}. It is reported as measured; "
                "check that its sign is not reversed (higher must mean more anomalous)."
            )
    missed = [sum(facts[f"missed_{kind}"] for facts in board.record.get("locator", ())) for kind in ("good", "bad")]
    if any(missed):
        yield f"The locator missed {missed[0]} good and {missed[1]} bad test rows. They are left out of every figure."
    for facts in board.record["backbones"]:
        chance = 1 / facts["classes"]
        if facts["accuracy"] is not None and facts["accuracy"] < chance + NEAR_CHANCE * (1 - chance):
            yield (
                f"The backbone {facts['name']} is near chance, at {facts['accuracy']:.1%} accuracy. "
                "Check its weights, its mean and std, and the order of the classes."
            )


def caveats(board: Board) -> Iterator[str]:
    record = board.record
    if board.synthetic:
        what = "The data is" if record["data"]["good"].get("synthetic") else "The defects are"
        yield f"{what} synthetic. These figures do not say how a detector does on real defects."
    if record["profile"] == "smoke":
        yield "The smoke profile only shows that everything runs. Its figures mean little."
    if partial := [key.removeprefix("ood.") for key, source in record["data"].items() if is_partial(source)]:
        yield f"Partial copies, not the official sets: {join(partial)}."
    if record["not_run"]:
        yield f"Not run, for lack of data: {join(list(record['not_run']))}."


def remarks(board: Board) -> Iterator[str]:
    record = board.record
    for name, row in board.rows.items():
        if row["status"] == "skipped":
            yield f"{name} was skipped: {row['reason']}."
        yield from (f"{name}: {note}" for note in row["notes"])
        choices = [
            ", ".join(f"{key} = {value}" for key, value in cell.get("tuned", {}).items()) for cell in row["cells"]
        ]
        if any(choices):
            yield f"{name} was tuned on validation data to {'; '.join(dict.fromkeys(choices))}."
    for facts in record["backbones"]:
        yield from (f"The backbone {facts['name']}: {note}" for note in facts["notes"])
    held, false_alarm = min(fold["holdout"] for fold in record["folds"]), board.protocol["false_alarm"]
    if held < least_samples(false_alarm):
        yield (
            f"No threshold is set: the holdout has {held} samples, and {least_samples(false_alarm)} is the least that "
            f"can support {false_alarm * 100:g}% false alarms."
        )
    yield from record["notes"]
