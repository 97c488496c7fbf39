"""The paired comparison of two rows of a run."""

import os
from pathlib import Path

import pandas as pd

from oodbench.errors import InputError, suggest
from oodbench.run_directory.store import RunStore
from oodbench.stats.estimates import estimate
from oodbench.stats.results import with_means


def compare(run: str | os.PathLike[str], first: str, second: str) -> pd.DataFrame:
    """Compare the AUROC of two rows of a run, on the same test samples.

    Args:
        run: A run directory that has its scores.parquet, or its `Result`.
        first: The name of a row on its leaderboard.
        second: The name of the row to compare it with.

    Returns:
        A line for each `set` and mean of sets, with the AUROC of `first` and of `second`, their `difference`, its
        paired 95% interval `ci_low` to `ci_high`, and its uncorrected `p`. The interval and `p` cover the choice of
        test samples, not the spread over seeds. `synthetic` says whether the defects were made up.

    Raises:
        InputError: If the run has no scores, or no finished row of such a name.

    Example:
        >>> oodbench.compare("runs/digits", "knn", "msp")[["set", "difference", "p"]]  # doctest: +SKIP
    """
    store = RunStore(Path(run))
    record = store.read_record()
    scores = store.read_table("scores")
    if scores is None:
        raise InputError(f"{store.folder} has no scores.parquet, which a paired comparison needs.")
    finished = [row.name for row in record.finished]
    for name in (first, second):
        if name not in finished:
            raise InputError(f"{store.folder} has no finished row '{name}'. {suggest(name, finished)}")
    estimates = estimate(scores[scores["detector"].isin([first, second])])
    rows = []
    for name, both in with_means(estimates, record.tiers).items():
        rows.append((name, both[first].auroc, both[second].auroc, *both[first].minus(both[second])))
    table = pd.DataFrame(rows, columns=["set", "first", "second", "difference", "ci_low", "ci_high", "p"])
    return table.assign(synthetic=any(source.synthetic for source in record.data.values()))
