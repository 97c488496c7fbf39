"""Which samples a run keeps pictures of."""

from pathlib import Path

import pandas as pd

from oodbench.report.content.run_results import RunResults
from oodbench.report.figures.gallery import gallery
from oodbench.report.worst_parts import worst_parts
from oodbench.run_directory.store import RunStore
from tests.run_directory.support import row


def test_with_little_room_the_worst_mistakes_keep_their_pictures(run, monkeypatch):
    monkeypatch.setattr("oodbench.runs.publishing.pictures.MAX_PICTURES", 10)
    result = run("knn")
    good, bad = (side.sort_values("score")["sample"] for _, side in result.scores.groupby("is_ood"))
    assert set(pd.read_parquet("out/pictures.parquet").query("set != 'holdout'")["sample"]) == {*good[-5:], *bad[:5]}
    assert "Sun" in result.record["rows"][0]["citation"]


def test_with_little_room_the_gallery_figure_has_all_of_its_pictures(run, rows, monkeypatch):
    monkeypatch.setattr("oodbench.runs.publishing.pictures.MAX_PICTURES", 12)
    monkeypatch.setattr("oodbench.run_directory.suspects.LISTED", 0)
    result = run(row("a"))
    pictures = pd.read_parquet("out/pictures.parquet")
    assert set(pictures["sample"]) == set(worst_parts(result.scores, "a")["sample"])

    (chart,) = gallery(RunResults(result.record, result.results), result.scores, RunStore(result.out))
    titles = [axes.get_title() for half in chart.figure.subfigs for axes in half.axes]
    assert sorted(titles) == sorted(Path(sample).name for sample in pictures["sample"])
