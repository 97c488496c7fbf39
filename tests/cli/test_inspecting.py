"""`oodbench metrics`, on other tools' score files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oodbench
from tests.stats.support import frame

CLEAN = "is_ood,score\n0,0.5\n0,1.25\n1,1.0\n1,2.5\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("msp", [0.94435, 0.17056, 0.35244, 0.93039, 0.95016, 0.10833]),
        ("odin", [0.95831, 0.15056, 0.22100, 0.95442, 0.95794, 0.09783]),
    ],
)
def test_the_odin_authors_scores(real_data, cli, name, expected):
    options = "--json", "--label-column", "set", "--score-column", "confidence", "--higher-is-id"
    status, out, _ = cli("metrics", real_data / "odin_scores" / f"{name}.csv", *options)
    assert status == 0
    assert list(json.loads(out).values())[:6] == pytest.approx(expected, abs=6e-6)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Prüfung 3\n\nIs OOD; Score ;\nFALSE;0,5;\n;;\nfalse;1,25\nTRUE;1\nTrue ;2,5\n\n".encode("cp1252"),
    ],
)
def test_score_files_as_saved(tmp_path, cli, content):
    (tmp_path / "s.csv").write_bytes(content)
    assert json.loads(cli("metrics", "s.csv", "--json")[1])["auroc"] == 0.75


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("score", "scores"), "no column 'score'. Did you mean 'scores'"),
        (CLEAN.replace("1.25", "n/a"), "row 3: 'n/a'"),
        (CLEAN.replace("1.25", "1,25"), "row 3: it has more cells"),
        (CLEAN.replace("1.25", '"1,250"'), "decimals or thousands"),
        (CLEAN.replace("1,1.0", "maybe,1.0"), "row 4: 'maybe'"),
        ("is_ood,score\n1,2\n1,3\n", "0 ID"),
        ("", "is empty"),
    ],
)
def test_bad_score_files(tmp_path, cli, text, message):
    (tmp_path / "s.csv").write_text(text)
    status, _, error = cli("metrics", "s.csv")
    assert status == 2
    assert message in error


@pytest.mark.parametrize("extra", [[], ["sample"], ["group"]])
def test_seeds_in_a_score_file_are_not_more_samples(cli, extra):
    is_ood = np.arange(100) >= 60
    once = frame(np.random.default_rng(0).normal(size=100) + is_ood, is_ood).assign(sample=range(100))
    seeded = pd.concat(once.assign(seed=seed, score=once["score"] + 10 * seed) for seed in range(3))
    once[["is_ood", "score"]].to_csv("once.csv", index=False)
    seeded.sample(frac=1, random_state=0)[["is_ood", "score", "seed", *extra]].to_csv("seeds.csv", index=False)
    expected = oodbench.compute_metrics(is_ood, once["score"])
    assert json.loads(cli("metrics", "seeds.csv", "--json")[1]) == pytest.approx(expected)
    single, repeated = (cli("metrics", name)[1] for name in ("once.csv", "seeds.csv"))
    assert "60 ID and 40 OOD samples, mean of 3 seeds" in repeated
    assert single.partition("auroc")[2].split()[:4] == repeated.partition("auroc")[2].split()[:4]


def test_seeds_and_folds_that_lack_a_kind(cli):
    Path("s.csv").write_text("is_ood,score,seed\n0,1,7\n1,2,7\n0,3,8\n")
    assert "seed 8 has only ID rows" in cli("metrics", "s.csv")[2]
    Path("s.csv").write_text("is_ood,score,fold\n0,1,7\n1,2,7\n0,3,8\n")
    _, out, warning = cli("metrics", "s.csv", "--json")
    assert json.loads(out)["auroc"] == 0.5
    assert "taken together" in warning
