"""Gives a run directory its next state, and keeps the last one if rows would otherwise be lost."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from oodbench import progress
from oodbench.errors import InputError
from oodbench.files.atomic import write_text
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
        yield RunStore(folder)
        if not shows_pictures(store.folder) and (folder / PAGE).is_file():
            write_text(folder / PAGE, html.without_pictures((folder / PAGE).read_text("utf-8")))
        lost, keep_in = _lost_rows(store, RunStore(folder)), None
        if lost:
            keep_in = next(f"earlier/{n}" for n in itertools.count(1) if not (store.folder / f"earlier/{n}").exists())
        commit.commit(store.folder, store.own_files(), keep_in)
    if keep_in:
        progress.warn(
            f"The earlier scores of {', '.join(lost)} are no longer on this leaderboard. They are kept, with "
            f"theirs, in {store.folder / keep_in}."
        )


def _lost_rows(old: RunStore, new: RunStore) -> list[str]:
    """Returns the finished rows that have a score in the old state which the new one lacks."""
    names = [row.name for row in old.earlier_rows()]
    try:
        before, after = old.read_table("scores"), new.read_table("scores")
    except InputError:
        return names
    if before is None or after is None:
        return names
    hashes = [pd.util.hash_pandas_object(table[_IDENTIFYING], index=False) for table in (before, after)]
    return list(before.loc[~hashes[0].isin(hashes[1]), "detector"].unique())
