"""Tables, and a run's summary, on standard output."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from oodbench.report.api import Result


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if title:
        console.print(f"\n{title}", style="bold")
    console.print(table)


def summarise(result: "Result") -> None:
    from oodbench.report.content import notes
    from oodbench.report.content.answer import doubts
    from oodbench.report.content.run_results import RunResults
    from oodbench.report.content.text import with_interval

    board = RunResults(result.record, result.results)
    measured_on = f"{board.headline_title} (synthetic defects)" if board.synthetic else board.headline_title
    for title, names in board.leagues.items():
        rows = [(name, *(with_interval(board.main(name, metric)) for metric in ("auroc", "fpr95"))) for name in names]
        print_table(["detector", f"AUROC on {measured_on}", "FPR95"], rows, title)
    for caveat in [*doubts(board), *notes.caveats(board), *notes.missing_thresholds(board)]:
        print(f"Note: {caveat}")
    for row in board.record.rows:
        if row.status == "skipped":
            print(f"{row.name} was skipped: {row.reason}.", file=sys.stderr)
    for warning in dict.fromkeys(notes.warnings(board)):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"\nLeaderboard: {result.out / 'leaderboard.md'}")
    print(f"To open in a browser: {result.out / 'report.html'}")
