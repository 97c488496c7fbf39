"""`oodbench update` refuses a table whose own labels contradict its option."""

from pathlib import Path

import pytest

import oodbench
from tests.line.upkeep.support import update
from tests.support.line import PLUGIN, PLUGINS, SPOT, export, save_plates


def test_update_reads_the_labels_of_the_training_table():
    Path("plates.py").write_text(PLUGIN)
    save_plates("parts", range(60))
    save_plates("parts", range(60, 100), SPOT)
    rows = [f"{seed}.png,{'passt' if seed < 60 else 'fehler'}" for seed in range(100)]
    Path("parts/all.csv").write_text("\n".join(["file,Urteil", *rows]))
    table = {"path": "parts/all.csv", "label": "Urteil", "good": "passt"}
    protocol = {"version": 1, "input": {"size": 32}, "data": {"table": table, "folds": 2}}
    protocol |= {"backbones": {"net": {"use": "frozen"}}, "detectors": ["linear_probe"]}
    oodbench.run(protocol, plugins=PLUGINS, out="out", quiet=True, device="cpu")
    export("linear_probe", "b.ood", recall=0.5, images=True)
    save_plates("parts", [500, 501])
    Path("parts/week.csv").write_text("file,Urteil\n500.png,passt\n501.png,fehler")
    with pytest.raises(oodbench.InputError, match="has the labels fehler, passt"):
        update(good=["parts/week.csv"])
    Path("parts/week.csv").write_text("file,Urteil\n500.png,passt\n501.png,passt")
    assert update(good=["parts/week.csv"])["updates"][0]["good"] == 2
    with pytest.raises(oodbench.InputError, match="--recall, which good images do not move"):
        update(calibrate_on=["parts/week.csv"])
