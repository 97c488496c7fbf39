"""What the terminal and the page say about the good samples that look least so."""

from collections.abc import Iterator

import pandas as pd

from oodbench.report.content.run_results import RunResults
from oodbench.run_directory import suspects
from oodbench.set_names import TRAIN
from oodbench.wording import join, printable

NAMED = 3  # in the terminal


def finding(run: RunResults, ranking: pd.DataFrame) -> str:
    """Returns whose opinion the ranking is, of which samples, and how many stand out. It must not be empty.

    Nothing is said to stand out in an OOD protocol, where a classifier's scores have long tails on clean data too.
    """
    detector = ranking["detector"].iloc[0]
    judged = f"{len(ranking):,} {_kind_of_samples(run, ranking)}"
    if not run.parts:
        return f"{detector} has ranked {judged}."
    count = int((ranking["stands_out"] & ~ranking["reviewed"]).sum())
    apart = ", apart from those already reviewed" if (ranking["stands_out"] & ranking["reviewed"]).any() else ""
    if not count:
        return f"To {detector}, none of {judged} stands out{apart}. That does not rule out bad ones."
    return f"To {detector}, {count:,} of {judged} {'stands' if count == 1 else 'stand'} out{apart}, and may be bad."


def _kind_of_samples(run: RunResults, ranking: pd.DataFrame) -> str:
    unit = "images" if run.protocol.input.kind == "image" else "samples"
    if run.parts:
        unit = f"good {unit}"
    if run.protocol.cross_validates:
        return unit
    roles = ["training" if role == TRAIN else "held-out" for role in sorted(set(ranking["role"]), reverse=True)]
    return f"{unit} ({join(roles)})"


def unjudged(run: RunResults, ranking: pd.DataFrame) -> Iterator[str]:
    """Yields a sentence if the run could not judge its training samples."""
    folds = run.record.folds
    if not run.ranked or run.protocol.cross_validates or not any(fold.train for fold in folds):
        return
    if suspects.judges_training(ranking):
        if run.protocol.data.shots:
            yield "Of the training samples, only those that its first seed drew are judged."
        return
    predates_rankings = ranking.empty and (any(fold.holdout for fold in folds) or run.leaving_one_out)
    if not predates_rankings:
        remedy = " With data.leave_one_out, rows on a pretrained backbone can." if run.parts else ""
        yield f"The training samples are not judged: no row can score those that it was fitted on.{remedy}"


def for_the_terminal(run: RunResults, ranking: pd.DataFrame, has_pictures: bool) -> list[str]:
    """Returns the lines about suspicious samples. There are none for a run that has no ranking to speak of."""
    sentences = list(unjudged(run, ranking))
    if ranking.empty:
        return [f"Suspicious samples: {sentence}" for sentence in sentences]
    lines = [" ".join(["Suspicious samples:", finding(run, ranking), *sentences])]
    first = suspects.listed(ranking).head(NAMED)
    if len(first):
        named = [f"{printable(one.sample)} ({one.distance:+.1f})" for one in first.itertuples()]
        lines.append(f"  Highest, in interquartile ranges above the usual score: {', '.join(named)}")
        lines.append(f"  report.html shows more{', with pictures,' if has_pictures else ''} under Suspicious samples.")
    return lines
