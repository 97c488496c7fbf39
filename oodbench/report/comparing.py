"""The paired comparison of two rows of a run."""

from pathlib import Path

import pandas as pd

from oodbench.errors import InputError, suggest
from oodbench.run_directory.store import RunStore
from oodbench.stats.estimates import estimate
from oodbench.stats.results import with_means


def compare(run: str | Path, first: str, second: str) -> pd.DataFrame:
    """Returns the AUROC of `first` minus that of `second` on each set, with a paired 95% interval and uncorrected p.

    The column `synthetic` says whether the defects were made up.
    """
    store = RunStore(Path(run))
    record, scores = store.read_run(), store.read_table("scores")
    if scores is None:
        raise InputError(f"{run} has no scores.parquet, which a paired comparison needs.")
    finished = [row.name for row in record.finished]
    for name in (first, second):
        if name not in finished:
            raise InputError(f"{run} has no finished row '{name}'. {suggest(name, finished)}")
    by_set = with_means(estimate(scores[scores["detector"].isin([first, second])]), record.tiers)
    rows = [
        (name, both[first].auroc, both[second].auroc, *both[first].minus(both[second])) for name, both in by_set.items()
    ]
    table = pd.DataFrame(rows, columns=["set", "first", "second", "difference", "ci_low", "ci_high", "p"])
    return table.assign(synthetic=any(source.synthetic for source in record.data.values()))
