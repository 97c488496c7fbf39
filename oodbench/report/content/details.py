"""What a row of the ranking shows when it is opened."""

import json
from collections.abc import Iterator
from statistics import mean

from oodbench.report.content import document as doc
from oodbench.report.content.run_results import RunResults
from oodbench.report.content.text import duration, join, milliseconds
from oodbench.run_directory.records import EXTERNAL


def row_details(board: RunResults, name: str) -> Iterator[doc.Block]:
    row = board.rows[name]
    facts: list[doc.Text] = []
    if row.use != EXTERNAL:
        hardware = "; ".join(dict.fromkeys(cell.hardware for cell in row.cells))
        each = f"{milliseconds(1 / board.speed(name))} per {board.protocol['input']['kind']}"
        fit = duration(mean(cell.fit_seconds for cell in row.cells))
        facts.append([doc.Strong("Time: "), f"{each}, and {fit} to fit ({hardware})"])
    if row.backbones:
        facts.append([doc.Strong("Backbone: "), join(row.backbones)])
    facts.append([doc.Strong("Citation: "), row.citation or "none is known"])
    parameters: list[doc.Text] = []
    for key, value in row.params.items():
        parameters += [doc.Code(f"{key}: {json.dumps(value, ensure_ascii=False)}"), " "]
    facts.append([doc.Strong("Parameters: "), parameters or "none"])
    yield doc.Bullets([*facts, *row.notes])
    yield doc.PageOnly([doc.Panel("curves", subject=name)])
