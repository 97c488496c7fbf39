"""Scores that another tool wrote."""

from pathlib import Path

import pandas as pd

from oodbench.data.sources.tables import Table, normalise, read_table
from oodbench.errors import InputError

_IS_OOD = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "ood", "out", "bad"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no", "id", "in", "good"), False
)


def read_scores(path: Path, label_column: str, score_column: str) -> tuple[list[bool], list[float]]:
    """Returns whether each row is OOD, and its score."""
    scores = _labelled(read_table(path, [label_column, score_column]), label_column, score_column)
    return scores["is_ood"].tolist(), scores["score"].tolist()


def read_score_table(
    path: Path, label_column: str, score_column: str, encoding: str | None = None, header: bool = True
) -> pd.DataFrame:
    """Returns the columns `is_ood`, `score`, `seed`, `fold` and `group`, as a run's scores have them."""
    table = read_table(path, [label_column, score_column], encoding, header)
    scores = _labelled(table, label_column, score_column)
    given = [
        column
        for column in ("seed", "fold", "group", "sample")
        if column in table
        and column not in (normalise(label_column), normalise(score_column))
        and any(table.text(column, required=False))
    ]
    for column in ("seed", "fold"):
        scores[column] = [normalise(cell) for cell in table.text(column)] if column in given else ""
    for seed, is_ood in scores.groupby("seed")["is_ood"]:
        if seed and is_ood.nunique() == 1:
            raise InputError(
                f"{path}: seed {seed} has only {'OOD' if is_ood.any() else 'ID'} rows, and each seed is measured on "
                "its own. If the column does not tell repeated runs apart, rename it."
            )
    if "group" in given:
        return scores.assign(group=table.text("group"))
    if "sample" in given:
        sets = table.text("set", required=False) if "set" in table else ""
        named = scores.assign(set=sets, sample=table.text("sample", required=False))
        samples = named.groupby(["is_ood", "fold", "set", "sample"]).ngroup()
        if named["sample"].ne("").all() and samples.groupby(scores["seed"]).nunique().eq(samples.nunique()).all():
            return scores.assign(group=samples)
    # Nothing says which rows are one sample under several seeds. Matching them by rank is the cautious choice.
    ranks = scores.groupby(["seed", "fold", "is_ood"])["score"].rank(method="first")
    return scores.assign(group=scores.groupby(["fold", "is_ood", ranks]).ngroup())


def _labelled(table: Table, label_column: str, score_column: str) -> pd.DataFrame:
    if "detector" in table and len(set(table.text("detector", required=False))) > 1:
        raise InputError(
            f"{table.path} mixes several detectors. Give one at a time, or use `oodbench report` on their run."
        )
    labels = table.text(label_column)
    flags = {label: _IS_OOD.get(normalise(label)) for label in set(labels)}
    for index, label in enumerate(labels):
        if flags[label] is None:
            raise table.error(index, f"'{label}' in '{label_column}' should be 1 or 0 (or true or false, ood or id)")
    return pd.DataFrame({"is_ood": [bool(flags[label]) for label in labels], "score": table.floats(score_column)})
