"""Another tool's scores as a row, matched by sample id."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oodbench.contract.detector import ACCESS
from oodbench.data.sources.tables import read_table
from oodbench.errors import InputError, suggest
from oodbench.files.local_paths import CUT, is_local
from oodbench.run_directory.records import EXTERNAL, CellRecord, RowRecord
from oodbench.stats.metrics.mistakes import WRONG

UNDECLARED = "undeclared"


def external_row(name: str, file: Path, access: Sequence[str], scores: pd.DataFrame) -> tuple[RowRecord, pd.DataFrame]:
    """Returns the row, and its scores in the layout of the run's `scores`. The file must cover every tested sample."""
    if unknown := set(access) - {*ACCESS, "none"}:
        raise InputError(f"--access {min(unknown)}: unknown. {suggest(min(unknown), [*ACCESS, 'none'])}")
    if scores.empty:
        raise InputError("the run has no finished row to take the samples from.")
    given = _read(file)
    tested = set(scores["sample"].unique())
    given["sample"] = [_name_in_run(sample, tested) for sample in given["sample"]]
    first = scores[(scores["detector"] == scores["detector"].iloc[0]) & (scores["seed"] == scores["seed"].iloc[0])]
    wanted = first.drop(columns=["seed", "score"]).merge(given[["seed"]].drop_duplicates(), how="cross")
    matched = wanted.merge(given, how="left", on=list(given.columns.drop("score"))).assign(detector=name)[list(scores)]
    matched = matched.drop(columns=WRONG, errors="ignore")  # another tool's classifier makes other mistakes
    if len(lacking := matched[matched["score"].isna()]):
        raise InputError(
            f"{file} has no score for {len(lacking):,} of the {len(matched):,} tested samples, such as "
            f"'{lacking['sample'].iloc[0]}'. The ids are in the run's scores.parquet."
        )
    cells = [
        CellRecord(seed=int(seed), fold=int(fold), key="", scored=len(rows))
        for (seed, fold), rows in matched.groupby(["seed", "fold"])
    ]
    notes = [f"scores from {file.name}, made outside oodbench, which cannot verify what they had access to."]
    if given.drop(columns="score").duplicated().any():
        raise InputError(f"{file} has paths that end alike. Name the samples as the run's scores.parquet does.")
    if unused := (~given["sample"].isin(first["sample"])).sum():
        notes.append(f"{unused:,} of its samples are not tested here, and are left out.")
    row = RowRecord(
        name=name,
        entry=name,
        use=EXTERNAL,
        status="ok",
        reason="",
        access=[item for item in ACCESS if item in access] if access else [UNDECLARED],
        backbones=[],
        params={},
        citation="",
        swept={},
        notes=notes,
        diagram=None,
        cells=cells,
    )
    return row, matched


def _name_in_run(sample: str, tested: set[str]) -> str:
    """A run stores only the end of a local path. Returns the longest end of this one that the run has."""
    if not is_local(sample):
        return sample
    names = sample.split("/")
    ends = (CUT + "/".join(names[start:]) for start in range(len(names)))
    return next((end for end in ends if end in tested), sample)


def _read(file: Path) -> pd.DataFrame:
    """Reads the columns `sample` and `score`, and any of `seed`, `set` and `fold`."""
    table = read_table(file, ["sample", "score"])
    samples = [sample.replace("\\", "/") for sample in table.text("sample")]
    given = pd.DataFrame({"sample": samples, "score": table.floats("score"), "seed": 0})
    for column in ("seed", "fold"):
        if column in table:
            given[column] = [int(number) for number in table.floats(column)]
    if "set" in table:
        given["set"] = table.text("set")
    if (twice := given.drop(columns="score").duplicated()).any():
        raise table.error(int(twice.argmax()), f"'{samples[twice.argmax()]}' is listed twice")
    return given
