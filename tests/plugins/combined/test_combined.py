"""`combined` against its members' own rows, and through the cache, a bundle, an update and ONNX."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import zmap

import oodbench
from oodbench.engine.backbones.network import Network
from oodbench_combined.combined import Combined
from oodbench_posthoc.knn import Knn
from tests.conftest import scores_of
from tests.support.line import PLUGINS, SPOT, export, load, plate, run_plates, save_plates

KNN = {"use": "knn", "params": {"k": 5}}
NEIGHBOURS = {"use": "patch_neighbours", "params": {"layers": ["layer1"]}}
GAUSSIAN = {"use": "patch_gaussian", "params": {"layers": ["layer2"]}}


def combined(*members, **params):
    return {"use": "combined", "params": {"members": list(members), **params}}


@pytest.fixture
def vectors():
    """A linear classifier, and training, held-out and new inputs for it."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3))
    return model, torch.randn(80, 6), torch.randn(20, 6), 2 * torch.randn(20, 6)


@pytest.mark.parametrize(
    ("params", "join"),
    [
        ({}, lambda z: z.mean(0)),
        ({"join": "max"}, lambda z: z.max(0)),
        ({"weights": [3, 1]}, lambda z: np.average(z, 0, [3, 1])),
    ],
)
def test_it_joins_the_standard_scores_of_its_members(vectors, params, join):
    model, train, holdout, new = vectors
    alone = [oodbench.fit("energy", model, train), oodbench.fit("knn", model, train, k=5)]
    standard = np.array([zmap(member(new).numpy(), member(holdout).numpy(), ddof=1) for member in alone])
    together = oodbench.fit("combined", model, train, holdout=holdout, members=["energy", KNN], **params)
    assert together(new).numpy() == pytest.approx(join(standard), abs=1e-4)


def test_members_may_be_instances_and_may_hold_members(vectors):
    model, train, holdout, new = vectors
    inner = Combined(members=["energy", Knn(k=5)])
    nested = oodbench.fit(Combined(members=[inner, inner]), model, train, holdout=holdout)
    flat = oodbench.fit(inner, model, train, holdout=holdout)
    assert nested(new).numpy() == pytest.approx(zmap(flat(new).numpy(), flat(holdout).numpy(), ddof=1), abs=1e-4)


def test_without_held_out_samples_it_says_what_it_needs(vectors):
    model, train, _, _ = vectors
    with pytest.raises(oodbench.InputError, match="at least 5 held-out samples, and has 0"):
        oodbench.fit("combined", model, train, members=["energy", KNN])


def test_the_samples_that_set_its_scale_set_no_threshold():
    with mock.patch.object(Combined, "_summarise", autospec=True, side_effect=Combined._summarise) as summarise:
        run_plates(KNN, combined(NEIGHBOURS, KNN), good=80)
    for_the_scale = sum(len(call.args[1]) for call in summarise.call_args_list)
    counts = pd.read_parquet("out/calibration.parquet")["detector"].value_counts()
    assert 0 < for_the_scale == counts["knn"] - counts["combined"]


def test_a_second_run_and_another_join_fit_nothing_again(run):
    first = scores_of(run(combined("energy", KNN)), "combined")
    with (
        mock.patch.object(Knn, "fit", side_effect=AssertionError),
        mock.patch.object(Combined, "fit", side_effect=AssertionError),
    ):
        again = run(combined("energy", KNN) | {"sweep": {"join": ["mean", "max"]}}, out="other")
    assert scores_of(again, "combined[join=mean]") == pytest.approx(first)
    assert (scores_of(again, "combined[join=max]") >= first - 1e-9).all()
    changed = run(combined("energy", {"use": "knn", "params": {"k": 40}}))
    assert scores_of(changed, "combined") != pytest.approx(first)


def test_it_is_ranked_with_the_access_of_its_members(run):
    rows = run(combined("energy", "linear_probe")).record["rows"]
    assert "outliers" in rows[0]["access"]
    assert [member["use"] for member in rows[0]["params"]["members"]] == ["energy", "linear_probe"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (combined("energy"), "at least two detectors"),
        (combined("energy", "knnn"), r"members\.1: unknown detector 'knnn'. Did you mean 'knn'"),
        (combined("energy", {"use": "knn", "k": 5}), r"members\.1\.k: unknown key"),
        (combined("energy", {"use": "knn", "params": {"kk": 5}}), r"members\.1\.params\.kk: unknown parameter"),
        (combined("energy", {"use": "knn", "backbone": "big"}), r"members\.1\.backbone: there is no backbone 'big'"),
        (combined("energy", 5), r"members\.1: expected the name of a detector"),
        (combined("energy", "knn", weights=[1]), "2 members and 1 weights"),
        (combined("energy", "knn", weights=[1, -1]), "weights must be above 0"),
    ],
)
def test_mistakes_are_named_before_any_work(run, entry, message):
    with pytest.raises(oodbench.InputError, match=message):
        run(entry)


def test_each_member_reads_its_own_backbone(run, toy):
    toy["backbones"]["wide"] = toy["backbones"]["cnn"] | {"hidden": 24}
    members = [KNN | {"backbone": "wide"}, {"use": "energy", "backbone": "cnn"}]
    result = run(combined(*members), *members)
    alone = np.column_stack([scores_of(result, "knn"), scores_of(result, "energy"), np.ones(100)])
    slopes, residual, *_ = np.linalg.lstsq(alone, scores_of(result, "combined"))
    assert residual < 1e-8
    assert (slopes[:2] > 0).all()
    oodbench.export("out", "combined", "two.ood", quiet=True, device="cpu")
    verdicts = oodbench.load("two.ood").score(np.load("odd.npz")["images"])
    assert verdicts["score"].to_numpy() == pytest.approx(scores_of(result, "combined", "odd"), rel=1e-3, abs=1e-3)


def test_a_bundle_and_its_onnx_file_share_one_pass_and_one_heat_map(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    run_plates(combined(NEIGHBOURS, GAUSSIAN, {"use": "knn", "params": {"k": 1}}), good=80)
    export("combined", "b.ood", onnx="b.onnx")
    bundle = load("b.ood")
    images = [plate(300), plate(301, SPOT)]
    passes = []
    first_layer = bundle.fitted.batch_builder.extractors[0].network.module.layer1
    with (
        first_layer.register_forward_hook(lambda *_: passes.append(1)),
        mock.patch.object(Network, "fused", side_effect=AssertionError),
    ):
        good, bad = bundle.stream(images)
    assert len(passes) == len(images)
    assert (good.verdict, bad.verdict) == ("good", "bad")
    hottest_row, hottest_column = np.unravel_index(bad.original_heat.argmax(), bad.original_heat.shape)
    assert SPOT[0] - 8 <= hottest_column < SPOT[2] + 8
    assert SPOT[1] - 8 <= hottest_row < SPOT[3] + 8
    session = onnxruntime.InferenceSession("b.onnx")
    for image, verdict in zip(images, (good, bad), strict=True):
        score, heat = session.run(["score", "heat"], {"image": np.asarray(image)})
        assert score == pytest.approx(verdict.score, abs=0.02 * (bad.score - good.score))
        assert np.abs(heat - verdict.original_heat).max() <= 0.05 * np.ptp(bad.heat)


def test_an_update_reaches_the_members():
    run_plates(combined(NEIGHBOURS, {"use": "knn", "params": {"k": 1}}), good=80)
    export("combined", "old.ood")
    save_plates("accepted", range(400, 403), SPOT)
    oodbench.update("old.ood", "new.ood", good=["accepted"], confirm=True, plugins=PLUGINS, quiet=True, device="cpu")
    like_them = plate(404, SPOT)
    assert load("new.ood").score(like_them)["score"][0] < load("old.ood").score(like_them)["score"][0] / 5


def test_members_may_read_equal_backbones_under_two_names(run, toy):
    toy["backbones"]["twin"] = toy["backbones"]["cnn"]
    on_two = combined({"use": "energy", "backbone": "cnn"}, KNN | {"backbone": "twin"})
    on_one = combined("energy", KNN) | {"name": "on_one", "backbone": "cnn"}
    result = run(on_two, on_one)
    assert scores_of(result, "combined") == pytest.approx(scores_of(result, "on_one"))


def test_an_ensemble_trains_copies_of_its_own_backbone_alone(run, toy):
    toy["backbones"]["wide"] = toy["backbones"]["cnn"] | {"hidden": 24}
    result = run(combined({"use": "ensemble", "params": {"members": 2}, "backbone": "cnn"}, KNN | {"backbone": "wide"}))
    assert sorted(backbone["name"] for backbone in result.record["backbones"]) == ["cnn", "cnn", "wide"]


def test_a_sweep_reaches_a_member_and_the_members_are_cited(run, cli):
    result = run(combined("energy", "knn") | {"sweep": {"members.1.params.k": [1, 9]}})
    assert [row["params"]["members"][1]["params"]["k"] for row in result.record["rows"]] == [1, 9]
    assert cli("report", "out", "--bibtex", "methods.bib")[0] == 0
    assert "Deep Nearest Neighbors" in Path("methods.bib").read_text("utf-8")
    with pytest.raises(oodbench.InputError, match="members.2: expected a member's position, from 0 to 1"):
        run(combined("energy", "knn") | {"sweep": {"members.2.params.k": [1]}})
