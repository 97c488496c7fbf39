"""What goes from finished cells into a run directory."""

from pathlib import Path

import pandas as pd

from oodbench.runs.publishing import collect
from tests.run_directory.support import row


def test_a_row_that_lacks_one_cell_has_no_scores_at_all(run, monkeypatch):
    read_cells = collect.read_cells

    def without_one(runner, cells):
        return read_cells(runner, [cell for cell in cells if (cell.row.name, cell.seed) != ("a", 1)])

    monkeypatch.setattr(collect, "read_cells", without_one)
    result = run(row("a"), row("b"), seeds=[0, 1])
    assert result.failed == {"a": "another run removed one of its cells; run it again"}
    assert set(result.scores["detector"]) == set(pd.read_parquet("out/calibration.parquet")["detector"]) == {"b"}


def test_the_scores_have_the_documented_columns_and_no_picture_is_stored_twice(run, rows):
    result = run(row("a"))
    assert list(result.scores) == ["detector", "seed", "fold", "set", "sample", "is_ood", "score", "group", "defect"]
    with_images = [file.name for file in Path("out").glob("*.parquet") if "image" in pd.read_parquet(file)]
    assert with_images == ["pictures.parquet"]
