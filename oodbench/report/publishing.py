"""Gives a run directory its next state, and keeps the last one if rows would otherwise be lost."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from oodbench import progress
from oodbench.errors import InputError
from oodbench.files.atomic import write_text
from oodbench.files.earlier import EARLIER
from oodbench.report.page.picture_choice import shows_pictures
from oodbench.report.writers import html
from oodbench.run_directory import commit
from oodbench.run_directory.store import PAGE, RunStore

_IDENTIFYING = ["detector", "seed", "fold", "set", "sample", "score"]


@contextmanager
def next_state(store: RunStore) -> Iterator[RunStore]:
    """Yields an empty run directory. If all goes well, its files take the place of those in `store`.

    A page from which the pictures were taken stays without them.
    """
    with commit.staging(store.folder) as folder:
        staged = RunStore(folder)
        yield staged
        if not shows_pictures(store.folder) and (folder / PAGE).is_file():
            write_text(folder / PAGE, html.without_pictures((folder / PAGE).read_text("utf-8")))
        lost = _lost_rows(store, staged)
        keep_in = _free_folder_for_earlier(store) if lost else None
        commit.commit(store.folder, store.own_files(), keep_in)
    if keep_in:
        progress.warn(
            f"The earlier scores of {', '.join(lost)} are no longer on this leaderboard. They are kept, with "
            f"theirs, in {store.folder / keep_in}."
        )


def _free_folder_for_earlier(store: RunStore) -> str:
    names = (f"{EARLIER}/{number}" for number in itertools.count(1))
    return next(name for name in names if not (store.folder / name).exists())


def _lost_rows(old: RunStore, new: RunStore) -> list[str]:
    """Returns the finished rows that have a score in the old state which the new one lacks."""
    before = _score_hashes(old)
    after = _score_hashes(new)
    if before is None or after is None:
        return [row.name for row in old.earlier_rows()]
    return list(before.index[~before.isin(after)].unique())


def _score_hashes(store: RunStore) -> pd.Series | None:
    """Returns a hash of each score, indexed by its detector. None if the scores are missing or damaged."""
    try:
        scores = store.read_table("scores")
    except InputError:
        return None
    if scores is None:
        return None
    return pd.util.hash_pandas_object(scores[_IDENTIFYING], index=False).set_axis(scores["detector"])
