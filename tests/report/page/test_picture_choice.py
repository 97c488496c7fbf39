"""Pictures of samples reach a page or a site only as the user chose."""

import base64
import shutil
from pathlib import Path

import pytest


def shows_samples(file):
    text = Path(file).read_text("utf-8")
    gallery = base64.b64encode(Path("out/figures/gallery.png").read_bytes()).decode()
    return "image/webp" in text or gallery in text


@pytest.mark.figures
def test_pictures_leave_only_when_asked_for(run, toy, rows, stages, cli, monkeypatch):
    def gallery_alone(board, scores, store):
        (store.folder / "figures").mkdir()
        shutil.copyfile("img/0.png", store.folder / "figures/gallery.png")
        return {"figures/gallery.png": "The worst misses"}

    monkeypatch.setattr("oodbench.report.figures.charts.draw", gallery_alone)
    toy["backbones"] = {"net": {"use": "frozen"}}
    run("knn", plugins=[stages])
    assert cli("report", "out", "--site", "site")[0] == 0
    assert shows_samples("out/report.html")
    assert not shows_samples("site/out/report.html")
    assert {file.name for file in Path("site").rglob("*.*")} == {".nojekyll", "index.html", "report.html"}
    assert "picture files would be published" in cli("report", "out", "--site", ".")[2]

    cli("report", "out", "--no-pictures")
    cli("report", "out", "--site", "site")
    assert not shows_samples("out/report.html")
    cli("report", "out", "--out", "merged")
    assert not shows_samples("merged/report.html")
    run("knn", plugins=[stages])
    assert not shows_samples("out/report.html")

    cli("report", "out", "--site", "site", "--pictures")
    assert shows_samples("out/report.html")
    assert shows_samples("site/out/report.html")
