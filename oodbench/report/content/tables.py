"""Documents of one table: a leaderboard for a paper or a spreadsheet, and an index of several."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from oodbench.report.content import notes
from oodbench.report.content.answer import doubts
from oodbench.report.content.document import Cell, Document, Heading, Link, Notation, Paragraph, Strong, Table, Text
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import NONE, percent, with_interval, with_spread
from oodbench.stats.results import MEAN, MEAN_OF_ALL

AUROC, FPR95 = Notation("AUROC ↑"), Notation("FPR95 ↓")
INDEX_TITLE = "Leaderboards"
SIDE_BY_SIDE = 3  # sets and means; with more, FPR95 stands below AUROC
_PAPER_METRICS = {"auroc": AUROC, "fpr95": FPR95}


def paper_table(board: RunResults) -> Table:
    """Gives AUROC and FPR95 on each set, with each league's best in bold."""
    return board.local_paths.hide(_paper_table(board))


def _paper_table(board: RunResults) -> Table:
    groups = _column_groups(board)
    columns = [name for names in groups.values() for name in names]
    if len(columns) <= SIDE_BY_SIDE:
        return _side_by_side(board, columns)
    rows: list[list[Cell]] = []
    row_groups: dict[int, Text] = {}
    for metric, label in _PAPER_METRICS.items():
        for title, names in board.leagues.items():
            row_groups[len(rows)] = [label, f", {title[0].lower()}{title[1:]}"]
            rows += [[name, *(_paper_cell(board, name, names, key, metric) for key in columns)] for name in names]
    header = ["Mean" if name.startswith(MEAN) else name for name in columns]
    spans = [(title, len(names)) for title, names in groups.items()] if board.tiers else []
    return Table(["Detector", *header], rows, 1, _caption(board), spans, row_groups)


def _side_by_side(board: RunResults, columns: list[str]) -> Table:
    """Gives each of a few sets a column for each metric."""
    rows: list[list[Cell]] = []
    row_groups: dict[int, Text] = {}
    for title, names in board.leagues.items():
        row_groups[len(rows)] = title
        for name in names:
            rows.append([name, *(_paper_cell(board, name, names, key, m) for key in columns for m in _PAPER_METRICS)])
    spans = []
    for key in columns:
        tier = board.record.tiers.get(key)
        title = f"Mean of {key.removeprefix(MEAN)}" if key.startswith(MEAN) else key
        spans.append((f"{tier.title()}: {title}" if tier else title, len(_PAPER_METRICS)))
    return Table(["Detector", *[*_PAPER_METRICS.values()] * len(columns)], rows, 1, _caption(board), spans, row_groups)


def _caption(board: RunResults) -> Text:
    several_seeds = any(board.main(name)["seeds"] > 1 for name in board.ranked)
    return [
        f"{board.record.name}{' (synthetic defects)' if board.synthetic else ''}, in percent",
        [", as mean ", Notation("±"), " standard deviation over seeds"] if several_seeds else "",
        ". Bold: the best with the same access. ",
        Notation("≈"),
        ": cannot be told from that on the test samples. Parentheses hold a 95% interval for that row alone. "
        if not several_seeds
        else ": cannot be told from that. ",
        " ".join([*doubts(board), *notes.caveats(board), *notes.warnings(board)]),
    ]


def _column_groups(board: RunResults) -> dict[str, list[str]]:
    """Returns each tier's sets and their mean, then the other sets, and the mean of all if rows are ranked by it."""
    groups = {}
    for tier in board.tiers:
        sets = board.members(tier)
        has_mean = len(sets) > 1 or tier == board.headline
        groups[tier.removeprefix(MEAN).title()] = [*sets, tier] if has_mean else sets
    grouped = {name for names in groups.values() for name in names}
    if others := [name for name in board.sets if name not in grouped]:
        groups["Other sets"] = others
    if board.headline == MEAN_OF_ALL:
        groups["All sets"] = [MEAN_OF_ALL]
    return groups


def _paper_cell(board: RunResults, name: str, league: list[str], key: str, metric: str) -> Text:
    result = board.get(name, key, metric)
    if result is None:
        return Notation(NONE)
    is_headline = key == board.headline
    has_interval = is_headline and all(board.main(other)["seeds"] == 1 for other in board.ranked)
    text: Text = Notation(with_interval(result) if has_interval else with_spread(result))
    values = [other["value"] for row in league if (other := board.get(row, key, metric))]
    best = max(values) if metric == "auroc" else min(values)
    if percent(result["value"]) == percent(best):
        text = Strong(text)
    if is_headline and metric == "auroc" and board.tied(name):
        return [text, Notation("≈", superscript=True)]
    return text


def wide_table(board: RunResults) -> Table:
    """Gives each detector a row of unrounded fractions."""
    sets = dict.fromkeys([*board.sets, board.headline])
    keys = ("value", "ci_low", "ci_high")
    columns = [(name, metric, key) for name in sets for metric in ("auroc", "fpr95") for key in keys]
    rows: list[list[Cell]] = []
    for names in board.leagues.values():
        for rank, detector in enumerate(names, 1):
            values = [(board.get(detector, name, metric) or {}).get(key, "") for name, metric, key in columns]
            rows.append([detector, " ".join(board.rows[detector].access), rank, *values])
    titles = [" ".join(column).removesuffix(" value") for column in columns]
    return board.local_paths.hide(Table(["detector", "access", "rank", *titles], rows, 2))


def index_page(boards: Mapping[Path, RunResults], file: Path, linked: str = "leaderboard.md") -> Document:
    """Lists the best rows of each run, with a link to its file `linked` that holds from `file`."""
    rows = []
    for folder, board in sorted(boards.items()):
        url = quote(Path(os.path.relpath(folder / linked, file.parent)).as_posix())
        data = "partial copies" if board.record.partial_sets else "complete"
        if board.synthetic:
            data = "synthetic"
        about: list[Text] = [Link(folder.resolve().name, url), board.record.profile or "", data]
        if not board.ranked:
            rows.append([*about, "", "no result", NONE])
        for title, (best, *_) in board.leagues.items():
            name = board.local_paths.hide(best)
            if not board.beats_guessing(best):
                name += " (may be guessing)"
            rows.append([*about, title, name, with_interval(board.as_chosen(best))])
            about = ["", "", "synthetic" if board.synthetic else ""]
    return [
        Heading(INDEX_TITLE, 1),
        Paragraph(
            "The best row for each kind of access, in percent with a 95% interval that allows for picking it from all "
            "the rows of its leaderboard."
        ),
        Table(["Leaderboard", "Profile", "Data", "Access", "Best row", "AUROC"], rows, 5),
    ]
