"""A leaderboard as a table for a paper or a spreadsheet, and an index of several."""

import csv
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from oodbench.report import notes
from oodbench.report.board import Board
from oodbench.report.text import escape, percent, table, with_interval
from oodbench.stats.results import MEAN
from oodbench.store.run import as_text

METRICS = {"auroc": r"AUROC $\uparrow$", "fpr95": r"FPR95 $\downarrow$"}
_TEX = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


def tex(text: object) -> str:
    line = re.sub(
        r"[\\~^<>|&%$#_{}]",
        lambda m: f"\\{_TEX[m[0]]}{{}}" if m[0] in _TEX else f"\\{m[0]}",
        " ".join(str(text).split()),
    )
    return re.sub(r"[\[\]*]", r"{\g<0>}", line)  # after a line break, these would be taken as its options


def _sets(board: Board) -> list[str]:
    return list(dict.fromkeys([*board.sets, board.headline]))


def latex(board: Board) -> str:
    """AUROC on each set; and on the headline, AUROC with its interval and FPR95. It needs booktabs."""
    sets = [name for name in board.sets if name != board.headline]
    headline = "Mean" if board.headline == f"{MEAN}all" else board.headline.removeprefix(MEAN)
    width = len(sets) + 3
    groups = [rf"\multicolumn{{{len(sets)}}}{{c}}{{{METRICS['auroc']}}}"] * bool(sets) + [
        rf"\multicolumn{{2}}{{c}}{{{tex(headline)}}}"
    ]
    rules = rf"\cmidrule(lr){{2-{width - 2}}}" * bool(sets) + rf"\cmidrule(lr){{{width - 1}-{width}}}"
    lines = [
        " & ".join(["", *groups]) + rf" \\ {rules}",
        " & ".join(["Detector", *map(tex, sets), *METRICS.values()]) + r" \\",
    ]
    for title, names in board.leagues.items():
        lines += [r"\midrule", rf"\multicolumn{{{width}}}{{l}}{{\emph{{{tex(title)}}}}} \\"]
        for rank, name in enumerate(names):
            main = with_interval(board.main(name)).replace("–", "--") + r"$^{\approx}$" * board.tied(name)
            cells = [percent((board.get(name, key) or {}).get("value")).replace("–", "--") for key in sets]
            cells += [main if rank else rf"\textbf{{{main}}}", percent(board.main(name, "fpr95")["value"])]
            lines.append(" & ".join([tex(name), *cells]) + r" \\")
    caption = (
        rf"{tex(board.record['name'])}, in percent, with 95\% intervals. $\approx$: cannot be told from the best "
        rf"with the same access. {tex(' '.join([*notes.caveats(board), *notes.warnings(board)]))}"
    )
    head = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering\small", rf"\caption{{{caption.strip()}}}"]
    body = [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*head, *body, r"\end{table}", ""])


def wide_csv(board: Board) -> str:
    """A row for each detector, with fractions."""
    columns = [
        (name, metric, key) for name in _sets(board) for metric in METRICS for key in ("value", "ci_low", "ci_high")
    ]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        ["detector", "access", "rank", *(as_text(" ".join(column).removesuffix(" value")) for column in columns)]
    )
    for names in board.leagues.values():
        for rank, name in enumerate(names, 1):
            values = [(board.get(name, *column[:2]) or {}).get(column[2], "") for column in columns]
            writer.writerow([as_text(name), " ".join(board.rows[name]["access"]), rank, *values])
    return text.getvalue()


def index(boards: Mapping[Path, Board], file: Path) -> str:
    rows = []
    for folder, board in sorted(boards.items()):
        link = quote(Path(os.path.relpath(folder / "leaderboard.md", file.parent)).as_posix())
        partial = any(map(notes.is_partial, board.record["data"].values()))
        data = "synthetic" if board.synthetic else "partial copies" if partial else "complete"
        for place, (title, names) in enumerate(board.leagues.items()):
            about = [f"[{escape(folder.resolve().name)}]({link})", escape(board.record["profile"] or ""), data]
            rows.append(
                [*(["", "", ""] if place else about), title, escape(names[0]), with_interval(board.main(names[0]))]
            )
    header = ["Leaderboard", "Profile", "Data", "Access", "Best row", "AUROC"]
    return (
        "# Leaderboards\n\nThe best row for each kind of access, in percent with a 95% "
        f"interval.\n\n{table(header, rows, 5)}\n"
    )
