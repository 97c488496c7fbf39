"""`evaluate` on a bundle whose locator misses some rows."""

from pathlib import Path

import oodbench
from oodbench_datasets.inkjet import INKJET_PRINTS
from tests.support.prints import write_plugin


def test_evaluate_counts_missed_rows_as_rejected(run, prints):
    write_plugin()
    overrides = {"locator.use": "cheat", "data.table.boxes": "detected", "false_alarm": 0.2}
    run("width", plugins=["cheat.py"], overrides=overrides)
    options = {"plugins": ["cheat.py"], "quiet": True}
    oodbench.export("out", "width", "b.ood", frame_check=False, **options)
    Path("prints").rename("earlier")
    Path("prints").mkdir()
    INKJET_PRINTS.generate(Path("prints"), 12, 1)
    result = oodbench.evaluate("b.ood", "prints", good=["1"], **options)
    good, bad = (result.verdicts[result.verdicts["label"] == label]["verdict"] for label in ("good", "bad"))
    false_alarms, misses = (rate.measured for rate in result.rates[:2])
    assert (good == "error").any()
    assert (false_alarms["events"], false_alarms["samples"]) == ((good != "good").sum(), len(good))
    assert (misses["events"], misses["samples"]) == ((bad == "good").sum(), len(bad))
