"""The writers of documents, read back by a Markdown renderer and a CSV reader."""

import csv
import io

import pytest
from markdown_it import MarkdownIt

from oodbench.report.content import document as doc
from oodbench.report.writers import latex, markdown, spreadsheet

AWKWARD = ["# a", "- a", "1. a", "===", "**a**", "_a_ b_c", "`a`", "[a](b)", "<b>&amp;", "a|b", "a\\", "~~a~~", "> a"]


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_every_place_of_markdown(text):
    document = [
        doc.Heading(text),
        doc.Paragraph(text),
        doc.Paragraph([text, " and ", doc.Strong(text), " and ", doc.Link(text, "there.md")]),
        doc.Bullets([text]),
        doc.Callout("note", ["first", text]),
        doc.Table([text], [[text]]),
    ]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown.write(document))
    lines = [token.children for token in tokens if token.type == "inline"]
    read = ["".join(part.content for part in line if part.type == "text") for line in lines]
    assert read == [text, text, f"{text} and {text} and {text}", text, "[!NOTE]first", text, text, text]


def test_a_command_cannot_close_its_fence():
    (token,) = MarkdownIt().parse(markdown.write([doc.Command("run\n```\n# a")]))
    assert (token.type, token.content) == ("fence", "run\n```\n# a\n")


def test_latex_escapes_text_and_typesets_notation():
    table = doc.Table(
        header=["Name", doc.Notation("A ↑"), "B"],
        rows=[["[a_1]\n50% –", doc.Strong(doc.Notation("1–2")), ["3", doc.Notation("≈", superscript=True)]]],
        caption="$5 & \\more",
        column_groups=[("#1", 2)],
        row_groups={0: "{all}"},
    )
    assert latex.write([table]).splitlines()[3:-2] == [
        r"\caption{\$5 \& \textbackslash{}more}",
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r" & \multicolumn{2}{c}{\#1} \\ \cmidrule(lr){2-3}",
        r"Name & A $\uparrow$ & B \\",
        r"\midrule",
        r"\multicolumn{3}{l}{\emph{\{all\}}} \\",
        r"{[}a\_1{]} 50\% – & \textbf{1--2} & 3$^{\approx}$ \\",
        r"\bottomrule",
    ]


def test_csv_disarms_formulas_and_leaves_numbers():
    text = spreadsheet.write(doc.Table(["@set", "b"], [['=1,"2"', -0.5]]))
    assert list(csv.reader(io.StringIO(text))) == [["'@set", "b"], ['\'=1,"2"', "-0.5"]]
