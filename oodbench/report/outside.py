"""Another tool's scores as a row, matched by sample id."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from oodbench.contract.detector import ACCESS
from oodbench.data.tables import read_table
from oodbench.errors import InputError, suggest

UNDECLARED = "undeclared"


def outside_row(
    name: str, file: Path, access: Sequence[str], scores: pd.DataFrame
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The table has `sample` and `score`, and perhaps `set`, `fold` and `seed`. It must cover every tested sample."""
    if unknown := set(access) - {*ACCESS, "none"}:
        raise InputError(f"--access {min(unknown)}: unknown. {suggest(min(unknown), [*ACCESS, 'none'])}")
    if scores.empty:
        raise InputError("the run has no finished row to take the samples from.")
    table = read_table(file, ["sample", "score"])
    given = pd.DataFrame(
        {"sample": [s.replace("\\", "/") for s in table.text("sample")], "score": table.floats("score")}
    )
    given["seed"] = [int(seed) for seed in table.floats("seed")] if "seed" in table else 0
    keys = ["sample", *(key for key in ("set", "fold") if key in table)]
    for key in keys[1:]:
        given[key] = table.text(key) if key == "set" else [int(fold) for fold in table.floats(key)]
    if (twice := given.duplicated([*keys, "seed"])).any():
        raise table.error(int(twice.argmax()), f"'{given['sample'][twice.argmax()]}' is listed twice")
    first = scores[(scores["detector"] == scores["detector"].iloc[0]) & (scores["seed"] == scores["seed"].iloc[0])]
    wanted = first.drop(columns=["seed", "score"]).merge(given[["seed"]].drop_duplicates(), how="cross")
    matched = wanted.merge(given, how="left", on=[*keys, "seed"]).assign(detector=name)[list(scores)]
    if len(lacking := matched[matched["score"].isna()]):
        raise InputError(
            f"{file} has no score for {len(lacking):,} of the {len(matched):,} tested samples, such as "
            f"'{lacking['sample'].iloc[0]}'. The ids are in the run's scores.parquet."
        )
    unused = int((~given["sample"].isin(first["sample"])).sum())
    cells = [
        {"seed": int(seed), "fold": int(fold), "key": "", "scored": len(rows)}
        for (seed, fold), rows in matched.groupby(["seed", "fold"])
    ]
    note = f"scores from {file.name}, made outside oodbench, which cannot verify what they had access to."
    row = {"name": name, "entry": name, "use": "outside", "status": "ok", "reason": "", "backbones": [], "params": {}}
    row |= {"access": [item for item in ACCESS if item in access] if access else [UNDECLARED], "swept": {}}
    notes = [note, *[f"{unused:,} of its samples are not tested here, and are left out."] * bool(unused)]
    return row | {"notes": notes, "diagram": None, "cells": cells}, matched
