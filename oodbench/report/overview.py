"""A run's ranking in a few lines of plain text, or of HTML for a notebook."""

from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from tabulate import tabulate

from oodbench.report.content import notes
from oodbench.report.content.answer import doubts
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE
from oodbench.wording import printable


class Overview(NamedTuple):
    """Tables by their titles, each with its header as the first row, and remarks that follow them."""

    title: str
    tables: dict[str, list[list[str]]]
    remarks: list[str]

    def as_text(self) -> str:
        blocks = [printable(self.title)]
        for title, table in self.tables.items():
            cells = [list(map(printable, row)) for row in table]
            blocks.append(f"{title}\n{tabulate(cells, 'firstrow', disable_numparse=True)}")
        if self.remarks:
            blocks.append("\n".join(map(printable, self.remarks)))
        return "\n\n".join(blocks)

    def as_html(self) -> str:
        blocks = [f"<p><strong>{escape(self.title)}</strong></p>"]
        for title, table in self.tables.items():
            blocks += [f"<p>{escape(title)}</p>", str(tabulate(table, "firstrow", "html", disable_numparse=True))]
        blocks += [f"<p>{escape(remark)}</p>" for remark in self.remarks]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'  # a name with $ stays text


def overview(run: RunResults) -> Overview:
    """Returns the ranking of each league, with what a reader must know before trusting it."""
    record = run.record
    name = f"{record.name} ({record.profile})" if record.profile else record.name
    synthetic = ", with synthetic defects" if run.synthetic else ""
    header = ["#", "detector", *(run.metrics[metric].title for metric in run.shown_metrics)]
    tables = {title: [header, *_rows(run, names)] for title, names in run.leagues.items()}
    return Overview(f"{name}, on {run.ranked_on}{synthetic}", tables, list(_remarks(run)))


def _rows(run: RunResults, names: list[str]) -> Iterator[list[str]]:
    for rank, name in enumerate(names, 1):
        place = f"{rank} ≈" if run.tied(name) else str(rank)
        yield [place if run.has(name) else NONE, name, *(run.shown(name, metric) for metric in run.shown_metrics)]


def _remarks(run: RunResults) -> Iterator[str]:
    if any(map(run.tied, run.ranked)):
        yield "≈ marks a row that cannot be told from the first."
    for caveat in [*doubts(run), *notes.caveats(run)]:
        yield f"Note: {caveat}"
    for row in run.record.rows:
        if row.status == "skipped":
            yield f"{row.name} was skipped: {row.reason}."
    for warning in notes.warnings(run):
        yield f"Warning: {warning}"
