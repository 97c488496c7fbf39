"""Logging a run to a local store of MLflow."""

import json
import os
import re
from pathlib import Path

import pytest

import oodbench


def test_each_row_arrives_with_its_metrics_and_nothing_local(toy, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "true")  # in case the product failed to turn the reports off
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # its database takes seconds to set up
    toy["data"]["train"] = {"path": str(tmp_path / "train.npz")}
    toy["data"]["ood"] = {name: {"path": "odd.npz"} for name in ("odd (a)", "odd [a]")}
    toy["detectors"] = [{"use": "knn", "sweep": {"k": [3, 9999]}}]
    Path("toy.yaml").write_text(json.dumps(toy))
    status, out, _ = cli("run", "toy.yaml", "--out", "out", "--executor", "inline", "--mlflow")
    assert (status, "Logged to MLflow" in out) == (1, True)
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"

    from mlflow import MlflowClient

    client = MlflowClient()
    experiment = client.get_experiment_by_name("toy").experiment_id
    runs = {logged.info.run_name: logged for logged in client.search_runs([experiment])}
    assert {name: logged.info.status for name, logged in runs.items()} == {
        "toy": "FINISHED",
        "knn[k=3]": "FINISHED",
        "knn[k=9999]": "FAILED",
    }
    row = runs["knn[k=3]"].data
    table = oodbench.load_run("out").table("fpr95").loc["knn[k=3]"]
    assert row.tags["mlflow.parentRunId"] == runs["toy"].info.run_id
    assert row.params["params.k"] == "3"
    of_both_sets = [value for key, value in row.metrics.items() if re.fullmatch(r"odd _a_/fpr95(_\d+)?", key)]
    assert of_both_sets == [table["odd (a)"]] * 2
    assert row.metrics["auroc_low"] <= row.metrics["auroc"] <= row.metrics["auroc_high"]

    assert str(tmp_path) not in str([logged.data.to_dictionary() for logged in runs.values()])
    assert {logged.info.user_id for logged in runs.values()} == {"unknown"}
    assert not any(client.list_artifacts(logged.info.run_id) for logged in runs.values())
    with pytest.raises(oodbench.InputError, match="whole in its folder"):
        oodbench.load_run("out").log_to_mlflow("unknown://store")


def test_without_the_extra_it_stops_before_any_work(cli, monkeypatch):
    monkeypatch.setattr("oodbench.report.tracking.find_spec", lambda _: None)
    status, _, error = cli("run", "digits", "--out", "out", "--mlflow")
    assert (status, ".[mlflow]" in error, Path("out").exists()) == (2, True, False)
