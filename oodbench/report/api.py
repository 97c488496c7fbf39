"""From stored scores to results.csv, figures, the leaderboard and its page."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from oodbench.files.atomic import write_text
from oodbench.files.outputs import check_output
from oodbench.registry import Registry
from oodbench.report.content.leaderboard import leaderboard
from oodbench.report.content.run_results import RunResults, group_by_access, group_by_sweep
from oodbench.report.page.assembly import render_page
from oodbench.report.page.measured import Measured
from oodbench.report.publishing import next_state
from oodbench.report.writers import markdown
from oodbench.run_directory.store import PAGE, PAGE_TYPE, RunStore
from oodbench.stats.breakdown import breakdown_rows
from oodbench.stats.estimates import Thresholds, estimate
from oodbench.stats.metrics.registry import load_metrics
from oodbench.stats.results import means_over_cells, mistake_rows, tabulate
from oodbench.stats.thresholds.conformal import conformal_threshold, least_samples, supported_rate
from oodbench.stats.thresholds.rules import PartScores


@dataclass(frozen=True)
class Result:
    """A run directory as pandas tables. A dry run fills only `cells` and `downloads`."""

    out: Path
    record: Mapping[str, Any] = field(default_factory=dict, repr=False)  # run.json
    results: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    scores: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    cells: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    downloads: list[str] = field(default_factory=list, repr=False)

    @property
    def failed(self) -> dict[str, str]:
        """The cause of each failure, by the name of its row."""
        return {row["name"]: row["reason"] for row in self.record.get("rows", ()) if row["status"] == "failed"}

    def table(self, metric: str = "auroc") -> pd.DataFrame:
        """Returns one metric, with a row for each detector and a column for each set."""
        rows = self.results[self.results["metric"] == metric]
        return rows.pivot_table("value", "detector", "set", sort=False)


def load_run(folder: str | Path) -> Result:
    """Read a run directory as it is."""
    store = RunStore(Path(folder))
    record, scores = store.read_run(), store.read_table("scores")
    cells = pd.DataFrame([{"detector": row.name, **cell.to_dict()} for row in record.rows for cell in row.cells])
    scores = pd.DataFrame() if scores is None else scores
    return Result(store.folder, record.to_dict(), store.read_results(), scores, cells)


def write_report(folder: Path, registry: Registry, reuse: bool = False) -> Result:
    """Writes results.csv and the figures from the stored scores, and from those the leaderboard and its page.

    The first two are kept if there are no scores, as in a published run, or with `reuse` if they are complete.
    """
    store = RunStore(folder)
    complete = store.read_run().figures is not None and (folder / PAGE).is_file()
    if not (folder / "scores.parquet").is_file():
        check_output(folder / PAGE, PAGE_TYPE)
        _write_leaderboard(store)
        run = RunResults(store.read_run(), store.read_results())
        write_text(folder / PAGE, render_page(run, store, registry, None))
        return load_run(folder)
    if reuse and complete and "p_seeds" in store.read_results():
        _write_leaderboard(store)
        return load_run(folder)
    with next_state(store) as staged:
        staged.write_record(store.read_run())
        staged.write_tables(store.read_tables())
        write_results(staged, registry)
    return load_run(folder)


def _write_leaderboard(store: RunStore) -> None:
    board = RunResults(store.read_run(), store.read_results())
    write_text(store.folder / "leaderboard.md", markdown.write(leaderboard(board)))


def write_results(store: RunStore, registry: Registry) -> None:
    """Adds results.csv, the figures, the leaderboard and its page to a directory that has run.json and the tables."""
    record, scores = store.read_run(), store.read_table("scores")
    from oodbench.report.figures.charts import draw

    protocol = record.protocol
    metrics = load_metrics(protocol["metrics"], registry)
    calibration = store.read_table("calibration")
    thresholds = _thresholds(calibration, protocol["false_alarm"])
    table = protocol["data"].get("table")
    estimates = estimate(scores, metrics, thresholds, pool_folds=bool(table and not table["split"]))
    leagues, sweeps = group_by_access(record.finished), group_by_sweep(record.finished)
    results = tabulate(estimates, record.tiers, list(leagues.values()), list(sweeps.values()))
    of_pixels = {
        row.name: {(cell.seed, cell.fold): cell.pixel_metrics for cell in row.cells if cell.pixel_metrics}
        for row in record.finished
    }
    extras = [means_over_cells(of_pixels), breakdown_rows(scores, thresholds), mistake_rows(scores, metrics)]
    store.write_results(pd.concat([results, *extras]))
    record.figures = draw(RunResults(record, store.read_results()), scores, store)
    store.write_record(record)
    _write_leaderboard(store)
    measured = Measured(scores, estimates, thresholds, calibration, store.read_table("final_fit"))
    write_text(store.folder / PAGE, render_page(RunResults(record, store.read_results()), store, registry, measured))


def _thresholds(calibration: pd.DataFrame | None, false_alarm: float) -> Thresholds:
    if calibration is None:
        return {}
    thresholds = {}
    for cell, rows in calibration.groupby(["detector", "seed", "fold"]):
        good = PartScores(rows["score"].to_numpy(), rows["group"].to_numpy())
        leaves_one_out = (rows["set"] != "holdout").any()
        if leaves_one_out or good.parts >= least_samples(false_alarm):
            thresholds[cell] = conformal_threshold(good.scores, supported_rate(good.parts, false_alarm), good.groups)
    return thresholds
