"""Writes a document of tables as LaTeX, with booktabs."""

import re
from collections.abc import Iterator, Sequence

from oodbench.report.content import document as doc

WIDE = 5  # a table with more columns spans the page, in smaller type
_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = {sign: rf"\text{name}{{}}" for sign, name in _NAMED.items()}
_ESCAPES |= {sign: rf"\{sign}" for sign in "&%$#_{}"}
_ESCAPES |= {sign: f"{{{sign}}}" for sign in "[]*"}  # after a line break, these would be taken as its options
_NOTATION = _ESCAPES | {"–": "--", "±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "≈": r"$\approx$"}


def write(document: Sequence[doc.Table]) -> str:
    lines = [line for table in document for line in _table(table)]
    return "\n".join([r"% Needs \usepackage{booktabs}", *lines, ""])


def _table(table: doc.Table) -> Iterator[str]:
    width = len(table.header)
    kind, size = ("table*", r"\scriptsize\setlength{\tabcolsep}{2pt}") if width > WIDE else ("table", r"\small")
    yield from (rf"\begin{{{kind}}}", rf"\centering{size}", rf"\caption{{{_inline(table.caption).strip()}}}")
    yield rf"\begin{{tabular}}{{{('l' * table.text_columns).ljust(width, 'r')}}}"
    yield r"\toprule"
    if table.column_groups:
        titles, rules, column = [""] * table.text_columns, "", table.text_columns
        for title, span in table.column_groups:
            titles.append(rf"\multicolumn{{{span}}}{{c}}{{{_inline(title)}}}")
            rules += rf"\cmidrule(lr){{{column + 1}-{column + span}}}"
            column += span
        yield " & ".join(titles) + rf" \\ {rules}"
    yield " & ".join(map(_inline, table.header)) + r" \\"
    for index, row in enumerate(table.rows):
        if index == 0 or index in table.row_groups:
            yield r"\midrule"
        if index in table.row_groups:
            yield rf"\multicolumn{{{width}}}{{l}}{{\emph{{{_inline(table.row_groups[index])}}}}} \\"
        yield " & ".join(map(_inline, row)) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}", rf"\end{{{kind}}}")


def _inline(text: doc.Cell) -> str:
    match text:
        case doc.Strong(inner):
            return rf"\textbf{{{_inline(inner)}}}"
        case doc.Code(label) | doc.Link(label) | doc.Interval(label):
            return _inline(label)
        case doc.Notation(notation, superscript):
            typeset = notation.translate(str.maketrans(_NOTATION))
            return f"$^{{{typeset.strip('$')}}}$" if superscript else typeset
        case list():
            return "".join(map(_inline, text))
    return escape(str(text))


def escape(text: str) -> str:
    return re.sub(r"\s+", " ", text).translate(str.maketrans(_ESCAPES))
