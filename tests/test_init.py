"""From a folder or table to a protocol that runs."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oodbench
from oodbench.protocol.loading import load


def folders(**counts):
    random = np.random.default_rng(0)
    for name, count in counts.items():
        Path("parts", name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.fromarray(random.integers(20, 120, (32, 32), dtype=np.uint8)).save(
                f"parts/{name}/p{number // 2}_{number}.png"
            )


def drafted(cli, *arguments):
    code, printed, error = cli("init", *arguments, "--out", "sub/p.yaml")
    assert code == 0, error
    return load("sub/p.yaml", {}).protocol, printed


def test_four_commands(cli, stages):
    folders(OK=60, scratch=6, dent=4)
    protocol, printed = drafted(cli, "parts", "--group-pattern", "^(p\\d+)_")
    assert (protocol.data.table.good, protocol.data.table.bad) == (["ok"], ["dent", "scratch"])
    assert "60 good (ok)" in printed
    plugin = "--plugin", stages
    Path("sub/p.yaml").write_text(
        Path("sub/p.yaml").read_text().replace('"timm", "model": "resnet18.a1_in1k"', '"frozen"')
    )
    assert cli("run", "sub/p.yaml", "--only", "knn", *plugin)[0] == 0
    assert cli("export", "runs/p", "knn", "--out", "knn.ood", *plugin)[0] == 0
    assert cli("score", "knn.ood", "parts/dent", "--out", "scores.csv", *plugin)[0] == 0
    assert len(Path("scores.csv").read_text().splitlines()) == 5
    assert "exists" in cli("init", "parts", "--out", "sub/p.yaml")[2]


def test_only_good_images(cli):
    folders(good=50)
    assert drafted(cli, "parts/good")[0].data.table.made_up_defects
    entry = {"use": "autoencoder", "params": {"training": {"steps": 20}}}
    result = oodbench.run("sub/p.yaml", overrides={"detectors": [entry]}, quiet=True)
    assert result.scores["is_ood"].mean() == 0.5
    assert "The defects are synthetic" in (result.out / "leaderboard.md").read_text("utf-8")
    assert "Expected misses: unknown" in cli("export", result.out, "autoencoder", "--out", "b")[1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["0", "1"], "Say so with --good"),
        (["line_a", "line_b"], "Say so with --good"),
        (["bad"], "Say so with --good"),
        (["good", "good_old", "bad"], "Does 'good_old' mean good or bad"),
        (["good", "unsorted"], "Does 'unsorted' mean good or bad"),
        (["good", "."], "both in it and in subfolders"),
    ],
)
def test_it_does_not_guess(cli, names, message):
    folders(**dict.fromkeys(names, 4))
    code, _, error = cli("init", "parts")
    assert (code, message in error, Path("parts.yaml").exists()) == (2, True, False)


def test_near_duplicates_are_kept_together(cli):
    folders(good=40, bad=10)
    assert "near-duplicates" not in drafted(cli, "parts")[1]
    Image.open("parts/good/p1_2.png").point(lambda value: 1.6 * value).save("parts/good/z.jpg", quality=90)
    protocol, printed = drafted(cli, "parts", "--force")
    assert "good/z.jpg and good/p1_2.png" in printed
    entry = {"use": "autoencoder", "params": {"training": {"steps": 1}}}
    scores = oodbench.run("sub/p.yaml", overrides={"detectors": [entry]}, quiet=True).scores.set_index("sample")
    assert scores["group"]["good/z.jpg"] == scores["group"]["good/p1_2.png"]
    assert scores["group"].nunique() == 50


def test_tables_and_mvtec(cli, rows, prints, mvtec):
    table = drafted(cli, "labels.csv")[0].data.table
    assert (table.label, table.group, table.mask, table.good) == ("quality", "part", "mask", ["ok"])
    assert "Say so with --good" in cli("init", "prints")[2]
    table = drafted(cli, "prints", "--good", "1", "--force")[0].data.table
    assert (table.file, table.feature, table.crops) == ("file_name", "feature", True)
    table = drafted(cli, mvtec, "--force")[0].data.table
    assert (table.split, table.category, table.mask) == ("split", "category", "mask")
