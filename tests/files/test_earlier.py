"""An output takes the name that was asked for, and the file that had that name is kept."""

from pathlib import Path

import pandas as pd

from tests.support.line import PLUGIN_OPTION, SPOT, export, run_plates, save_plates


def test_yesterdays_verdicts_and_overlays_are_kept(cli):
    run_plates("brightest")
    export("brightest", "b.ood")
    save_plates("new", [300], SPOT)
    score = ["score", "b.ood", "new", "--overlays", "heat", *PLUGIN_OPTION]
    assert cli(*score)[0] == 0
    assert cli(*score)[0] == 0
    assert not list(Path("heat").rglob("earlier"))  # no overlay differed
    Path("earlier/scores-1.csv").unlink()  # it has other times

    pd.read_csv("scores.csv").assign(inspector="confirmed").to_csv("scores.csv", index=False)
    table = Path("scores.csv").read_bytes()
    overlay = Path("heat/bad/00001-300.png").read_bytes()
    save_plates("new", [300], (10, 10, 22, 22))
    status, _, said = cli(*score)
    assert status == 0
    assert str(Path("earlier/scores-1.csv")) in said
    assert "inspector" not in pd.read_csv("scores.csv")
    assert Path("earlier/scores-1.csv").read_bytes() == table
    assert Path("heat/bad/earlier/00001-300-1.png").read_bytes() == overlay

    table = Path("scores.csv").read_bytes()
    assert cli("evaluate", "b.ood", "plates/test", "--bad", "spot", "--out", "scores.csv", *PLUGIN_OPTION)[0] == 0
    assert Path("earlier/scores-2.csv").read_bytes() == table

    Path("scores.csv").write_text("label,score")
    assert cli(*score)[0] == 0
    assert Path("scores.csv").read_text() == "label,score"
    assert pd.read_csv("scores-2.csv")["verdict"].tolist() == ["bad"]
