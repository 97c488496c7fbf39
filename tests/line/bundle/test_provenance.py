"""Every verdict says which part it is about, when it was given and by which model, and a bundle what went into it."""

import zipfile
from pathlib import Path

import pandas as pd

import oodbench
from oodbench.line import clock
from tests.line.upkeep.support import on_the_backbone, update
from tests.support.line import export, load, plate, run_plates, save_plates


def test_verdicts_and_bundles_say_where_they_come_from():
    run_plates(on_the_backbone("knn", k=1))
    again, first = (export("knn", "b.ood")["model"] for _ in range(2))
    save_plates("more", [700])
    manifest = update(good=[Path("more").resolve()])
    assert len({again, first, manifest["model"]}) == 3
    assert manifest["updates"][0]["from_model"] == first

    Path("list.csv").write_text("file,id\nmore/700.png,0007\nmore/gone.png,\n")
    start = clock.now()
    table = load("new.ood").score(["list.csv", oodbench.Part(plate(1), id="SN1")])
    assert table["id"].tolist() == ["0007", str(Path("more/gone.png")), "SN1"]
    assert set(table["model"]) == {manifest["model"]}
    assert table["time"].between(start, clock.now()).all()

    with zipfile.ZipFile("new.ood") as archive, archive.open("samples.csv") as listed:
        samples = pd.read_csv(listed)
    counts = samples.groupby(["update", "role"]).size()
    assert (counts[0, "good"], counts[0, "held-out good"], counts[1, "good"]) == (36, 24, 1)
    assert samples["sample"].iloc[-1] == ".../700.png"
