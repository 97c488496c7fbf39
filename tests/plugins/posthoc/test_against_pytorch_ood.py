"""Per-sample scores against pytorch-ood's."""

import numpy as np
import pytest
import torch
from pytorch_ood import detector as theirs
from scipy.spatial.distance import cdist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oodbench
from oodbench_posthoc import gram, knn
from tests.conftest import scores_of


def images_of(name):
    arrays = np.load(f"{name}.npz")
    return torch.tensor(arrays["images"][:, None]) / 255, torch.tensor(arrays["labels"] // 2)


@pytest.fixture
def model(toy):
    torch.manual_seed(1)
    stages = nn.Sequential(nn.Conv2d(1, 6, 3), nn.Softplus()), nn.Sequential(nn.Conv2d(6, 12, 6), nn.Softplus())
    model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(12, 3))
    optimizer, (images, labels) = torch.optim.Adam(model.parameters(), 0.01), images_of("train")
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
        optimizer.step()
    assert (model(images).argmax(1) == labels).all()
    return model.eval()


def test_scores_equal_pytorch_oods(run, model):
    features, maps, head = model[:3], model[:2], model[2:]
    mixed = nn.Sequential(nn.Flatten(), nn.Linear(64, 8))  # well conditioned, so that the two ridges do not matter
    references = {  # each with the factor between its convention and ours
        "msp": (theirs.MaxSoftmax(model), 1, {}),
        "energy": (theirs.EnergyBased(model, t=2.0), 1, {"temperature": 2}),
        "maxlogit": (theirs.MaxLogit(model), 1, {}),
        "gen": (theirs.GEN(model), 3, {}),
        "odin": (theirs.ODIN(model, eps=0.01, temperature=10), 1, {"epsilon": 0.01, "temperature": 10}),
        "knn": (theirs.KNN(features, k=5), 1, {"k": 5}),
        "mahalanobis": (theirs.Mahalanobis(mixed), 2 * 240, {}),
        "relative_mahalanobis": (theirs.RMD(mixed), 240, {}),
        "vim": (theirs.ViM(features, 3, model[3].weight, model[3].bias), 1, {"dimensions": 3}),
        "react": (theirs.ReAct(maps, head), 1, {}),
        **{f"ash-{v}": (theirs.ASH(maps, head, f"ash-{v}"), 1, {"variant": v}) for v in "sbp"},
    }
    entries = [{"use": name.partition("-")[0], "name": name, "params": r[2]} for name, r in references.items()]
    entries = [entry | {"backbone": "mixed" if "mahalanobis" in entry["use"] else "cnn"} for entry in entries]
    backbones = {"cnn": model, "mixed": oodbench.ModuleBackbone(module=mixed, head=False)}
    result = run(*entries, backbones=backbones, overrides={"data.holdout": 0})
    queries = torch.cat([images_of("test")[0], images_of("odd")[0]])
    for name, (reference, factor, _) in references.items():
        if reference.requires_fit:
            reference.to("cpu").fit(DataLoader(TensorDataset(*images_of("train")), 64))
        expected = factor * reference(queries).detach().numpy()
        rough = name in ("mahalanobis", "relative_mahalanobis", "vim")  # theirs invert or decompose in float32
        assert scores_of(result, name) == pytest.approx(
            expected, rel=2e-3 if rough else 1e-4, abs=0.02 if rough else 1e-5
        ), name


def test_gram_and_temperature_equal_pytorch_oods_on_the_same_holdout(run, toy, model):
    toy["data"]["validation"] = {"path": "validation.npz"}
    toy["data"]["reserve"] = False  # so that the fits read the whole holdout
    from tests.conftest import stripes

    held = stripes(30, [0, 2, 4], 7)
    held["labels"][:4] = 2, 4, 0, 2
    np.savez("validation.npz", **held)
    entry = {"use": "gram", "params": {"orders": 3, "layers": ["1"]}}
    result = run(entry, "temperature_msp", backbones={"cnn": model})
    reference = theirs.Gram(model[2:], [model[:2]], 3, [1, 2, 3])
    reference.validation_fraction = 0
    reference.to("cpu").fit(DataLoader(TensorDataset(*images_of("train")), 64))
    odd, (images, labels) = images_of("odd")[0], images_of("validation")
    assert scores_of(result, "gram", "odd") == pytest.approx(
        (reference(odd) / reference(images).mean()).numpy(), rel=5e-3
    )
    scaling = theirs.TemperatureScaling(model)
    for _ in range(15):  # one call stops well short of the optimum
        scaling.fit_logits(model(images).detach(), labels)
    assert scores_of(result, "temperature_msp", "odd") == pytest.approx(scaling(odd).detach().numpy(), abs=2e-3)


def test_gram_row_sums():
    maps = torch.rand(2, 5, 3, 3, dtype=torch.float64)
    flat = maps.flatten(2)
    expected = [((flat**p) @ (flat**p).mT).sum(2) ** (1 / p) for p in range(1, 11)]
    torch.testing.assert_close(gram.row_sums(maps, 10), torch.cat(expected, 1))


def test_knn_in_chunks(run, monkeypatch):
    monkeypatch.setattr(knn, "_BANK", 7)
    flat = oodbench.ModuleBackbone(module=nn.Flatten(), head=False)
    result = run(
        {"use": "knn", "params": {"k": 10, "normalize": False}},
        "msp",
        backbones={"cnn": flat},
        overrides={"data.holdout": 0},
    )
    distances = cdist(images_of("odd")[0].flatten(1), images_of("train")[0].flatten(1))
    assert scores_of(result, "knn", "odd") == pytest.approx(np.sort(distances)[:, 9], abs=1e-4)
    assert result.record["rows"][1]["status"] == "skipped"


def test_an_ensemble_averages_its_members(run, model):
    other = nn.Sequential(nn.Flatten(), nn.Linear(64, 3))
    result = run({"use": "ensemble", "backbone": ["a", "b"]}, backbones={"a": model, "b": other})
    odd = images_of("odd")[0]
    expected = -((model(odd).softmax(1) + other(odd).softmax(1)) / 2).amax(1)
    assert scores_of(result, "ensemble", "odd") == pytest.approx(expected.detach().numpy(), abs=1e-5)
    trained = run({"use": "ensemble", "params": {"members": 2}}, "msp")
    assert len(trained.record["backbones"]) == 2
    assert not np.allclose(scores_of(trained, "ensemble"), scores_of(trained, "msp"))


def test_few_samples_and_dead_features(run):
    """20 samples, 64 features of which ten are always zero, and points far away."""
    random, arrays = np.random.default_rng(0), {}
    for name, count, level in (("train", 20, 0), ("test", 10, 0), ("odd", 10, 250)):
        arrays = {
            "images": random.integers(0, 5, (count, 8, 8), dtype=np.uint8) + level,
            "labels": np.arange(count) % 2,
        }
        arrays["images"].reshape(count, 64)[:, :10] = 0
        np.savez(f"{name}.npz", **arrays)
    torch.manual_seed(0)
    flow = {"use": "logit_flow", "params": {"training": {"steps": 20}}}
    result = run("mahalanobis", flow, backbones={"cnn": nn.Sequential(nn.Flatten(), nn.Linear(64, 2))})
    for name in ("mahalanobis", "logit_flow"):
        assert scores_of(result, name, "odd").min() > scores_of(result, name, "test").max() + 100
