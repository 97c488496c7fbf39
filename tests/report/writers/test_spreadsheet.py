"""The CSV writer, read back by a CSV reader."""

import csv
import io

from oodbench.report.content import document as doc
from oodbench.report.writers import spreadsheet


def test_csv_disarms_formulas_and_leaves_numbers():
    text = spreadsheet.write(doc.Table(["@set", "b"], [['=1,"2"', -0.5]]))
    assert list(csv.reader(io.StringIO(text))) == [["'@set", "b"], ['\'=1,"2"', "-0.5"]]
