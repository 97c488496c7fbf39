"""A table from its files to its scores, its page and its bundle."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import oodbench
from tests.conftest import scores_of
from tests.data.vectors.support import COLUMNS, measurements, protocol_of, run

TABLES = {"train": measurements(300, 0), "test": measurements(40, 1), "odd": measurements(30, 2, shift=2.5)}


@pytest.fixture
def protocol():
    for name, table in TABLES.items():
        table.assign(id=[f"{name}{row}" for row in range(len(table))]).to_csv(f"{name}.csv", index=False)
    return protocol_of("train.csv")


def test_a_table_agrees_with_scikit_learn_sample_by_sample(protocol):
    references = {
        "isolation_forest": IsolationForest(random_state=0),
        "local_outlier_factor": LocalOutlierFactor(novelty=True),
        "one_class_svm": OneClassSVM(),
    }
    result = run(protocol, *references, {"use": "knn", "params": {"k": 1}}, "msp", "patchcore", "likelihood_ratio")
    scaler = StandardScaler()
    train = scaler.fit_transform(TABLES["train"])
    tested = scaler.transform(pd.concat([TABLES["test"], TABLES["odd"]]))
    for name, reference in references.items():
        expected = -reference.fit(train).score_samples(tested)
        assert scores_of(result, name) == pytest.approx(expected, rel=1e-3 if name == "one_class_svm" else 1e-5)
    distances, _ = NearestNeighbors(n_neighbors=1).fit(train).kneighbors(tested)
    assert scores_of(result, "knn") == pytest.approx(distances[:, 0], abs=1e-4)
    assert [row["status"] for row in result.record["rows"][4:]] == ["skipped"] * 3

    shown = pd.read_parquet("out/pictures.parquet").set_index("sample")["text"]
    assert shown["odd.csv/odd3"] == "\n".join(f"{name}: {TABLES['odd'][name][3]:.9g}" for name in COLUMNS)


def test_each_fold_is_standardised_on_its_own_training_rows():
    table = pd.concat([measurements(60, seed, shift=5 * seed).assign(label=seed) for seed in range(2)])
    table.to_csv("train.csv", index=False)
    measurements(20, 5).assign(label=[0, 1] * 10).to_csv("test.csv", index=False)
    protocol = protocol_of("train.csv", odd="test.csv")
    protocol["data"]["for_each"] = [0, 1]
    protocol["data"]["train"]["classes"] = protocol["data"]["test"]["classes"] = "$each"
    protocol["data"]["ood"]["odd"]["exclude"] = "$each"
    scores = run(protocol, {"use": "knn", "params": {"k": 1}}).scores
    for label in (0, 1):
        scaler = StandardScaler()
        search = NearestNeighbors(n_neighbors=1).fit(scaler.fit_transform(table[table["label"] == label][COLUMNS]))
        distances, _ = search.kneighbors(scaler.transform(measurements(20, 5)[label::2]))
        own = scores[(scores["fold"] == label) & (scores["set"] == "test")]
        assert own["score"].to_numpy() == pytest.approx(distances[:, 0], abs=1e-3)


def test_its_bundle_scores_files_frames_and_arrays(protocol, cli):
    protocol["data"]["holdout"] = 0.2
    expected = scores_of(run(protocol, "isolation_forest"), "isolation_forest", "odd")
    oodbench.export("out", "isolation_forest", "rows.ood", quiet=True)
    shuffled = TABLES["odd"][COLUMNS[::-1]]
    with oodbench.load("rows.ood") as bundle:
        for given in ("odd.csv", shuffled, [row for _, row in shuffled.iterrows()], TABLES["odd"].to_numpy()):
            assert bundle.score(given)["score"].to_numpy() == pytest.approx(expected)
        assert bundle.score(shuffled.iloc[4].to_dict())["score"].item() == pytest.approx(expected[4])
        with pytest.warns(UserWarning, match="the good ones have changed since calibration"):
            bundle.score(TABLES["odd"] * 2)

    faulty = shuffled.astype(object).assign(id="SN7")
    faulty.loc[1, "gap"] = "open"
    faulty.to_csv("new.csv", index=False)
    assert cli("score", "rows.ood", "new.csv")[0] == 1
    verdicts = pd.read_csv("scores.csv")
    assert (verdicts["verdict"][1], verdicts["id"][1]) == ("error", "SN7")
    assert verdicts["error"][1] == "in row 3, 'gap' has 'open', which is not a finite number"
    assert verdicts["score"].drop(1).to_numpy() == pytest.approx(np.delete(expected, 1), rel=1e-5)
    assert str(Path.cwd()) not in json.dumps(oodbench.load_run("out").record)


def test_a_table_of_parts_is_refused():
    protocol = protocol_of("train.csv") | {"data": {"table": {"path": "train.csv", "good": "ok"}}}
    with pytest.raises(oodbench.InputError, match="data.table lists images. Give vectors as data.train"):
        run(protocol, "knn")
