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
    folders(OK=130, scratch=6, dent=4)
    protocol, printed = drafted(cli, "parts", "--group-pattern", "^(p\\d+)_")
    assert (protocol.data.table.good, protocol.data.table.bad) == (["ok"], ["dent", "scratch"])
    assert "130 good (ok)" in printed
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
    folders(good=70)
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
        (["good", "good(rework)", "bad"], "Does 'good(rework)' mean good or bad"),
        (["good", "\x1b[32mgood\x1b[0m", "bad"], "mean good or bad"),
        (["good", "pas\u200bsed", "bad"], "mean good or bad"),
        (["good", "passed2", "bad"], "Does 'passed2' mean good or bad"),
        (["good", "no defect, old", "bad"], "Does 'no_defect,_old' mean good or bad"),
        (["good", "unsorted"], "Does 'unsorted' mean good or bad"),
        (["good", "."], "both in it and in subfolders"),
    ],
)
def test_it_does_not_guess(cli, names, message):
    folders(**dict.fromkeys(names, 4))
    code, _, error = cli("init", "parts")
    assert (code, message in error, Path("parts.yaml").exists()) == (2, True, False)


def test_near_duplicates_are_kept_together(cli):
    folders(good=70, bad=10)
    assert "near-duplicates" not in drafted(cli, "parts")[1]
    Image.open("parts/good/p1_2.png").point(lambda value: 1.6 * value).save("parts/good/z.jpg", quality=90)
    protocol, printed = drafted(cli, "parts", "--force")
    assert "good/z.jpg and good/p1_2.png" in printed
    entry = {"use": "autoencoder", "params": {"training": {"steps": 1}}}
    scores = oodbench.run("sub/p.yaml", overrides={"detectors": [entry]}, quiet=True).scores.set_index("sample")
    assert scores["group"]["good/z.jpg"] == scores["group"]["good/p1_2.png"]
    assert scores["group"].nunique() == 80


def test_tables_and_mvtec(cli, rows, prints, mvtec):
    table = drafted(cli, "labels.csv")[0].data.table
    assert (table.label, table.group, table.mask, table.good) == ("quality", "part", "mask", ["ok"])
    assert "Say so with --good" in cli("init", "prints")[2]
    table = drafted(cli, "prints", "--good", "1", "--force")[0].data.table
    assert (table.file, table.feature, table.crops) == ("file_name", "feature", True)
    table = drafted(cli, mvtec, "--force")[0].data.table
    assert (table.split, table.category, table.mask) == ("split", "category", "mask")


def photographs(height, width, defect=None):
    """Twelve good and four bad images in MVTec's layout, with masks of a square defect if its side is given."""
    random = np.random.default_rng(0)
    for place, count in (("train/good", 8), ("test/good", 4), ("test/dent", 4)):
        Path("parts", place).mkdir(parents=True)
        for number in range(count):
            small = Image.fromarray(random.integers(0, 255, (16, 16), dtype=np.uint8))
            small.resize((width, height), Image.Resampling.NEAREST).save(f"parts/{place}/{number}.png")
    Path("parts/ground_truth/dent").mkdir(parents=True)
    for number in range(4 if defect else 0):
        mask = Image.new("1", (width, height))
        mask.paste(1, (50, 50, 50 + defect * (number + 1), 50 + defect * (number + 1)))
        mask.save(f"parts/ground_truth/dent/{number}_mask.png")


@pytest.mark.parametrize(
    ("height", "width", "defect", "minutes", "size", "tile"),
    [
        (1000, 1500, 40, 999, (336, 504), None),
        (1000, 1500, 7, 999, (1000, 1500), 448),
        (1000, 1500, 7, 0.01, (182, 280), None),
        (200, 300, 40, 999, (200, 300), None),
        (1500, 3000, None, 999, (504, 994), 448),
    ],
)
def test_the_size_follows_the_images_their_defects_and_the_time(cli, height, width, defect, minutes, size, tile):
    photographs(height, width, defect)
    protocol, printed = drafted(cli, "parts", "--minutes", minutes)
    assert (protocol.input.size, protocol.input.tile) == (size, tile)
    assert f"scored at {size[1]}×{size[0]}" in printed
    assert ("It may be missed" in printed) == (minutes < 1)
    assert ("One under 21 px across may be lost" in printed) == (defect is None)  # 7 px at a third of the size
    assert {"patch_gaussian", "anomaly_dino", "patchcore", "padim", "knn"} <= {e.title for e in protocol.detectors}


def test_it_says_what_few_parts_can_tell(cli):
    photographs(60, 90)
    Image.new("L", (60, 90)).save("parts/test/good/upright.png")
    protocol, printed = drafted(cli, "parts")
    assert (protocol.data.leave_one_out, protocol.data.holdout) == (True, 0)
    assert "4 bad parts can tell little" in printed and "miss up to 53%" in printed
    assert "They support 12% false alarms at best" in printed
    assert "upright.png is 60×90" in printed
