"""suspects.parquet: the samples that are called good, ranked by one row's opinion of whether they are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from oodbench.run_directory.store import RunStore
from oodbench.set_names import HOLDOUT

COLUMNS = {
    "detector": str,
    "fold": int,
    "role": str,
    "sample": str,
    "repeat": int,
    "group": np.int64,
    "score": float,
    "distance": float,
    "stands_out": bool,
    "reviewed": bool,
}
LISTED = 60  # on the page


def no_suspects() -> pd.DataFrame:
    """Returns the table of a run that has judged no sample."""
    return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)


def read_suspects(store: RunStore) -> pd.DataFrame:
    """Returns a run's table, which is empty if the run has none."""
    ranking = store.read_table("suspects")
    return no_suspects() if ranking is None else ranking


def judges_training(ranking: pd.DataFrame) -> bool:
    """Returns whether a ranking has more than held-out samples."""
    return bool((ranking["role"] != HOLDOUT).any())


def choose(rankings: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Returns the first of several rows' rankings that judges the training samples, or else the first.

    Results on the test data play no part, since people clean their data by this list.
    """
    with_samples = [ranking for ranking in rankings if len(ranking)]
    preferred = [ranking for ranking in with_samples if judges_training(ranking)]
    return (preferred or with_samples or [no_suspects()])[0]


def listed(ranking: pd.DataFrame) -> pd.DataFrame:
    """Returns the most suspicious samples whose labels nobody has reviewed, with the `set` that their pictures have."""
    first = ranking[~ranking["reviewed"]].head(LISTED)
    return first.assign(set=first["role"]).reset_index(drop=True)
