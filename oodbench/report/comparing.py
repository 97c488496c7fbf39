"""The paired comparison of two rows of a run."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from oodbench.errors import InputError, suggest
from oodbench.registry import Registry
from oodbench.report.content.run_results import RunResults
from oodbench.report.measuring import measurable_ranking, thresholds_of
from oodbench.run_directory.store import RunStore
from oodbench.stats.estimates import Estimate, estimate
from oodbench.stats.metrics.registry import COMPARING, load_metrics
from oodbench.stats.results import with_means


def compare(run: str | os.PathLike[str], first: str, second: str, plugins: Sequence[str | Path] = ()) -> pd.DataFrame:
    """Compare two rows of a run in the metric that ranks them, on the same test samples.

    Args:
        run: A run directory that has its scores.parquet, or its `Result`.
        first: The name of a row on its leaderboard.
        second: The name of the row to compare it with.
        plugins: Plugin files, if one of them offers that metric.

    Returns:
        A line for each `set` and mean of sets, with the `metric` of `first` and of `second`, their `difference`, its
        paired 95% interval `ci_low` to `ci_high`, and its uncorrected `p`. The interval and `p` cover the choice of
        test samples, not the spread over seeds. `synthetic` says whether the defects were made up.
        For a metric that has no interval, or whose plugin is not here, there is only the difference of the stored
        results, and the rest is NaN.

    Raises:
        InputError: If the run has no scores, or no finished row of such a name, or the row lacks the metric.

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
    metric = record.protocol.rank_by
    registry = Registry(plugins)
    metrics = load_metrics([], registry, measurable_ranking(record, registry))
    if metric in metrics and metrics[metric].reads in COMPARING:
        thresholds = thresholds_of(store.read_table("calibration"), record.protocol)
        own = scores[scores["detector"].isin([first, second])]
        by_set = with_means(estimate(own, metrics, thresholds, record.protocol.cross_validates), record.tiers)
        rows = list(_paired({name: (both[first], both[second]) for name, both in by_set.items()}, metric))
    else:
        rows = list(_stored(RunResults.read(store), first, second))
    if not rows:
        raise InputError(f"{first} and {second} do not both have {metric}, by which {store.folder} is ranked.")
    table = pd.DataFrame(rows, columns=["set", "first", "second", "difference", "ci_low", "ci_high", "p"])
    return table.assign(synthetic=any(source.synthetic for source in record.data.values()), metric=metric)


def _paired(by_set: dict[str, tuple[Estimate, Estimate]], metric: str) -> Iterator[tuple[object, ...]]:
    for name, (one, other) in by_set.items():
        if one.has(metric) and other.has(metric):
            yield name, one.value(metric), other.value(metric), *one.minus(other, metric)


def _stored(run: RunResults, first: str, second: str) -> Iterator[tuple[object, ...]]:
    metric = run.protocol.rank_by
    for name in dict.fromkeys([*run.sets, *run.tiers, run.main_set(metric)]):
        one = run.get(first, name, metric)
        other = run.get(second, name, metric)
        if one and other:
            yield name, one["value"], other["value"], one["value"] - other["value"], math.nan, math.nan, math.nan
