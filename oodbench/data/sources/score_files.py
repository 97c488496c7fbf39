"""Reads a table of scores that another tool wrote."""

from pathlib import Path

import pandas as pd

from oodbench.data.labels import words
from oodbench.data.sources.tables import Table, normalise, read_table
from oodbench.errors import InputError


def read_score_table(
    path: Path, label_column: str, score_column: str, encoding: str | None = None, header: bool = True
) -> pd.DataFrame:
    """Returns the columns `is_ood`, `score`, `seed`, `fold` and `group`, as a run's scores have them."""
    table = read_table(path, [label_column, score_column], encoding, header)
    if len(set(_cells(table, "detector"))) > 1:
        raise InputError(f"{path} mixes several detectors. Give one at a time, or use `oodbench report` on their run.")
    scores = pd.DataFrame({"is_ood": _is_ood(table, label_column), "score": table.floats(score_column)})
    optional_columns = {"seed", "fold", "group", "sample"} - {normalise(label_column), normalise(score_column)}
    given = {column for column in optional_columns if any(_cells(table, column))}
    for column in ("seed", "fold"):
        scores[column] = [normalise(cell) for cell in table.text(column)] if column in given else ""
    _refuse_one_sided_seeds(path, scores)
    if "group" in given:
        return scores.assign(group=table.text("group"))
    samples = _samples_by_name(table, scores) if "sample" in given else None
    return scores.assign(group=_samples_by_rank(scores) if samples is None else samples)


def _cells(table: Table, column: str) -> list[str]:
    """Returns a column that the table need not have."""
    return table.text(column, required=False) if column in table else [""] * len(table.rows)


def _is_ood(table: Table, column: str) -> list[bool]:
    labels = table.text(column)
    meanings = {label: words.is_ood(normalise(label)) for label in set(labels)}
    for index, label in enumerate(labels):
        if meanings[label] is None:
            raise table.error(index, f"'{label}' in '{column}' should be 1 or 0 (or true or false, ood or id)")
    return [bool(meanings[label]) for label in labels]


def _refuse_one_sided_seeds(path: Path, scores: pd.DataFrame) -> None:
    for seed, is_ood in scores.groupby("seed")["is_ood"]:
        if seed and is_ood.nunique() == 1:
            raise InputError(
                f"{path}: seed {seed} has only {'OOD' if is_ood.any() else 'ID'} rows, and each seed is measured on "
                "its own. If the column does not tell repeated runs apart, rename it."
            )


def _samples_by_name(table: Table, scores: pd.DataFrame) -> pd.Series | None:
    """Numbers the samples by the column `sample`, if every row has a name and every seed has all the names."""
    named = scores.assign(set=_cells(table, "set"), sample=_cells(table, "sample"))
    samples = named.groupby(["is_ood", "fold", "set", "sample"]).ngroup()
    samples_per_seed = samples.groupby(scores["seed"]).nunique()
    is_complete = named["sample"].ne("").all() and samples_per_seed.eq(samples.nunique()).all()
    return samples if is_complete else None


def _samples_by_rank(scores: pd.DataFrame) -> pd.Series:
    """Takes the rows of one rank under several seeds for one sample, which is the cautious choice without names."""
    ranks = scores.groupby(["seed", "fold", "is_ood"])["score"].rank(method="first")
    return scores.groupby(["fold", "is_ood", ranks]).ngroup()
