"""Documents of one table: a leaderboard for a spreadsheet, and an index of several."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from oodbench.report.content import document as doc
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE, with_interval

INDEX_TITLE = "Leaderboards"


def wide_table(run: RunResults) -> doc.Table:
    """Returns a row of unrounded fractions for each detector."""
    sets = dict.fromkeys([*run.sets, run.headline, run.main_set(run.ranking)])
    columns = [(*pair, key) for pair in run.measured(sets) for key in ("value", "ci_low", "ci_high")]
    rows = []
    for league in run.leagues.values():
        for rank, detector in enumerate(league, 1):
            row: list[doc.Cell] = [detector, " ".join(run.rows[detector].access), rank if run.has(detector) else ""]
            for name, metric, key in columns:
                result = run.get(detector, name, metric)
                row.append(result[key] if result and not math.isnan(result[key]) else "")
            rows.append(row)
    titles = [" ".join(column).removesuffix(" value") for column in columns]
    return run.local_paths.hide(doc.Table(["detector", "access", "rank", *titles], rows, text_columns=2))


def index_page(runs: Mapping[Path, RunResults], file: Path, linked: str = "leaderboard.md") -> doc.Document:
    """Lists the best rows of the run in each folder, with a link from `file` to that folder's file `linked`."""
    titles = {run.ranking_title for run in runs.values()}
    rows: list[list[doc.Text]] = []
    for folder, run in sorted(runs.items()):
        url = quote(Path(os.path.relpath(folder / linked, file.parent)).as_posix())
        rows += _index_rows(run, doc.Link(folder.resolve().name, url), names_its_metric=len(titles) > 1)
    header = ["Leaderboard", "Profile", "Data", "Access", "Best row", min(titles) if len(titles) == 1 else "Result"]
    unit = "in percent" if all(run.in_percent for run in runs.values()) else "in its metric's own unit or in percent,"
    return [
        doc.Heading(INDEX_TITLE, 1),
        doc.Paragraph(
            f"The best row for each kind of access, {unit} with a 95% interval that allows for picking it from all "
            "the rows of its leaderboard."
        ),
        doc.Table(header, rows, text_columns=5),
    ]


def _index_rows(run: RunResults, link: doc.Link, names_its_metric: bool) -> Iterator[list[doc.Text]]:
    """Yields a row for each league. Only the first names the run, but each says if its data is synthetic."""
    synthetic = "synthetic" if run.synthetic else ""
    copies = "partial copies" if run.record.partial_sets else "complete"
    about: list[doc.Text] = [link, run.record.profile or "", synthetic or copies]
    if not run.ranked:
        yield [*about, "", "no result", NONE]
    metric: list[doc.Text] = [run.heading(run.ranking), " "] if names_its_metric else []
    for title, (best, *_) in run.leagues.items():
        if not run.has(best):
            continue
        doubt = "" if run.beats_guessing(best) else " (may be guessing)"
        yield [*about, title, run.local_paths.hide(best) + doubt, [*metric, with_interval(run.as_chosen(best))]]
        about = ["", "", synthetic]
