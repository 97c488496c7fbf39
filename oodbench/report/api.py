"""Opens a run directory for Python, and writes its results.csv, figures, leaderboard and page."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from oodbench.errors import InputError
from oodbench.files.atomic import write_text
from oodbench.files.outputs import check_output
from oodbench.registry import Registry
from oodbench.report.content.leaderboard import leaderboard
from oodbench.report.content.run_results import RunResults
from oodbench.report.measuring import measure_run
from oodbench.report.overview import Overview, overview
from oodbench.report.page.assembly import render_page
from oodbench.report.page.measured import Measured
from oodbench.report.publishing import next_state
from oodbench.report.tracking import log_run
from oodbench.report.writers import markdown
from oodbench.run_directory.store import PAGE, PAGE_TYPE, RunStore
from oodbench.run_directory.suspects import no_suspects, read_suspects

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Result:
    """A run as pandas tables, from `run` or `load_run`. A dry run fills only `out`, `cells` and `downloads`.

    It shows its ranking at the prompt and in a notebook, and may be given wherever a run directory is.

    Attributes:
        out: The run directory.
        record: Its run.json, as plain values.
        results: Its results.csv, with a line for each detector, set and metric.
        scores: Its scores.parquet, with a line for each detector, seed, fold and sample. Empty if the run has none.
        cells: A line for each detector, seed and fold.
        downloads: What the run would download, if it was a dry run.
        suspects: Its suspects.parquet: the good samples that one `detector` could judge, the most suspicious first.
            Each has its `sample` name, its `role` (train or holdout; in a cross-validation, test), its `score`, and its
            `distance` above the usual good score in interquartile ranges. Empty if the run has none.

    Example:
        >>> result = oodbench.run("digits", profile="smoke")  # doctest: +SKIP
        >>> result.table("fpr95")  # doctest: +SKIP
    """

    out: Path
    record: Mapping[str, Any] = field(default_factory=dict)
    results: pd.DataFrame = field(default_factory=pd.DataFrame)
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    downloads: list[str] = field(default_factory=list)
    suspects: pd.DataFrame = field(default_factory=no_suspects)

    @property
    def failed(self) -> dict[str, str]:
        """The cause of each failure, by the name of its row."""
        return {row["name"]: row["reason"] for row in self.record.get("rows", ()) if row["status"] == "failed"}

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Return the values of one metric.

        Args:
            metric: Its name in results.csv. By default, the one that ranks the rows.

        Returns:
            A line for each detector, and a column for each set and mean of sets. Rates are shares, not percent.

        Raises:
            InputError: If the run has no such metric.
        """
        metric = metric or self._ranked().ranking
        rows = self.results[self.results["metric"] == metric]
        if rows.empty and len(self.results):
            raise InputError(f"The run has no metric '{metric}'. It has {', '.join(self.results['metric'].unique())}.")
        return rows.pivot_table("value", "detector", "set", sort=False)

    def figures(self) -> "dict[str, Figure]":
        """Draw the leaderboard's figures.

        Returns:
            A matplotlib figure for each name, such as `roc` and `histograms`. A notebook shows any one of them.
        """
        from oodbench.report.figures.charts import for_a_notebook  # matplotlib is slow to import

        run = self._ranked()
        if self.scores.empty:
            raise InputError(f"{self.out} has no scores.parquet to draw from. Its figures are in its folder `figures`.")
        return for_a_notebook(run, self.scores, RunStore(self.out))

    def log_to_mlflow(self, uri: str | None = None, experiment: str | None = None) -> str:
        """Log each row's parameters and metrics to MLflow, as children of one run. It needs the extra `mlflow`.

        Args:
            uri: The tracking store or server. By default `MLFLOW_TRACKING_URI`, or else the file `mlflow.db`.
            experiment: Its name. By default, the protocol's.

        Returns:
            The id of the parent run.
        """
        return log_run(self._ranked(), self.results, uri, experiment)

    def __fspath__(self) -> str:
        return str(self.out)

    def __repr__(self) -> str:
        return self._overview().as_text()

    def _repr_html_(self) -> str:
        return self._overview().as_html()

    @property
    def _is_published(self) -> bool:
        return "protocol" in self.record

    def _ranked(self) -> RunResults:
        if not self._is_published:
            raise InputError("This was a dry run, or a shard that ended before the others, so it has no results.")
        return RunResults(self.record, self.results)

    def _overview(self) -> Overview:
        if self._is_published:
            return overview(self._ranked())
        rows = [list(map(str, row)) for row in (self.cells.columns, *self.cells.itertuples(index=False))]
        remarks = [f"To download: {name}" for name in self.downloads]
        remarks += [f"{name} failed: {reason}" for name, reason in self.failed.items()]
        return Overview(f"{self.out} has no results yet", {"Cells": rows} if len(self.cells) else {}, remarks)


def load_run(folder: str | os.PathLike[str]) -> Result:
    """Open a stored run, without computing anything.

    Args:
        folder: A run directory, with at least its run.json and results.csv.

    Returns:
        Its record, results, scores, cells and suspects.

    Raises:
        InputError: If one of those two files is missing, or the run is damaged or of a newer format.

    Example:
        >>> oodbench.load_run("runs/digits").table("auroc")  # doctest: +SKIP
    """
    store = RunStore(Path(folder))
    record = store.read_record()
    scores = store.read_table("scores")
    if scores is None:
        scores = pd.DataFrame()
    cells = []
    for row in record.rows:
        cells += [{"detector": row.name, **cell.to_dict()} for cell in row.cells]
    results = store.read_results()
    return Result(store.folder, record.to_dict(), results, scores, pd.DataFrame(cells), suspects=read_suspects(store))


def write_report(folder: Path, registry: Registry) -> Result:
    """Writes a stored run's reports again. One without scores, such as a published run, keeps results and figures."""
    store = RunStore(folder)
    record = store.read_record()
    if (folder / "scores.parquet").is_file():
        with next_state(store) as staged:
            staged.write_record(record)
            staged.write_tables(store.read_tables())
            write_results(staged, registry, earlier=store)
    else:
        check_output(folder / PAGE, PAGE_TYPE)
        _write_documents(RunResults(record, store.read_results()), store, registry, None)
    return load_run(folder)


def write_results(store: RunStore, registry: Registry, earlier: RunStore | None = None) -> None:
    """Adds results.csv, the figures, the leaderboard and its page to a directory that has run.json and the tables.

    `earlier` has results of the same scores, which are kept for a metric whose plugin is not in the registry.
    """
    from oodbench.report.figures.charts import draw  # matplotlib is slow to import

    record = store.read_record()
    results, measured = measure_run(record, store, registry, earlier)
    store.write_results(results)
    run = RunResults(record, store.read_results())  # as rounded in the file, so that every later report ranks alike
    run.record.figures = draw(run, measured.scores, store)
    store.write_record(run.record)
    _write_documents(run, store, registry, measured)


def _write_documents(run: RunResults, store: RunStore, registry: Registry, measured: Measured | None) -> None:
    write_text(store.folder / "leaderboard.md", markdown.write(leaderboard(run)))
    write_text(store.folder / PAGE, render_page(run, store, registry, measured))
