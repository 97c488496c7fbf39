"""The LaTeX writer."""

from oodbench.report.content import document as doc
from oodbench.report.writers import latex


def test_a_table_that_is_wider_than_a_column_spans_the_page():
    tables = [doc.Table(["Name", "A", "B"], [[name, *["62.15 (61.5–62.8)"] * 2]]) for name in ("msp", "mahalanobis")]
    assert [latex.write([table]).splitlines()[1] for table in tables] == [r"\begin{table}", r"\begin{table*}"]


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
