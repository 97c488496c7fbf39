"""A model's stored features and logits give the scores of the run on its images."""

import numpy as np
import pytest
import torch
from torch import nn

import oodbench
from tests.conftest import scores_of
from tests.data.vectors.support import protocol_of, run

OF_FEATURES = ["knn", "mahalanobis"]
OF_THE_HEAD = ["react", "vim", "fdbd"]


@pytest.fixture
def model(toy):
    """A classifier of the toy protocol's stripes, whose outputs are saved beside the images."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 12), nn.Softplus(), nn.Linear(12, 3)).requires_grad_(False)
    for name in ("train", "test", "odd"):
        arrays = np.load(f"{name}.npz")
        features = model[:3](torch.from_numpy(arrays["images"]) / 255)
        np.savez(f"{name}-out.npz", features=features, logits=model[3](features), labels=arrays["labels"])
    torch.save(model[3].state_dict(), "head.pt")
    return model


def stored(**params):
    return protocol_of("train-out.npz", **params)


def reasons(result):
    return {row["name"]: row["reason"] for row in result.record["rows"] if row["status"] == "skipped"}


def test_they_give_the_scores_of_the_images(toy, model):
    toy = toy | {"backbones": {}}
    toy["data"]["holdout"] = 0
    del toy["data"]["outliers"]
    names = ["energy", *OF_FEATURES, *OF_THE_HEAD]
    backbone = oodbench.ModuleBackbone(module=model, mean=(0,), std=(1,))
    on_images = run(toy, *names, out="images", backbones={"net": backbone})
    on_vectors = run(stored(head="head.pt"), *names, "odin", "gram")
    for name in names:
        assert scores_of(on_vectors, name) == pytest.approx(scores_of(on_images, name), rel=2e-3), name
    assert on_vectors.record["backbones"][0]["accuracy"] == on_images.record["backbones"][0]["accuracy"]
    assert set(reasons(on_vectors)) == {"odin", "gram"}
    assert "only a network's outputs" in reasons(on_vectors)["odin"]

    np.savez("head.npz", kernel=model[3].weight.T, bias=model[3].bias)  # as Keras has it
    computed = run(stored(head="head.npz", logits=[]), "energy", out="computed")
    assert scores_of(computed, "energy") == pytest.approx(scores_of(on_images, "energy"), rel=1e-5)


@pytest.mark.parametrize(
    ("params", "skipped", "reason"),
    [
        ({}, "react", "input.params.head"),
        ({"features": []}, "knn", "the data has only logits"),
        ({"logits": []}, "energy", "gives only features"),
    ],
)
def test_a_row_that_needs_more_is_skipped_with_the_reason(model, params, skipped, reason):
    protocol = stored(**params)
    protocol["data"]["holdout"] = 0.2
    result = run(protocol, skipped, "knn" if skipped == "energy" else "energy")
    assert list(reasons(result)) == [skipped] and not result.failed
    assert reason in reasons(result)[skipped]
    assert "may have been trained on the holdout" in result.record["rows"][1]["no_threshold"]


def test_a_head_that_does_not_fit_is_refused(model):
    weight = model[3].weight.numpy()
    heads = {
        "does not give the stored logits": {"weight": weight},
        r"shapes \[\[3, 11\]\], and the data has 12 features and 3 logits": {"weight": weight[:, 1:]},
        "should hold only the head": {"one": weight, "other": weight},
        "cannot be read as arrays of numbers": {"weight": np.array([{}])},
    }
    for message, arrays in heads.items():
        np.savez("head.npz", **arrays)
        with pytest.raises(oodbench.InputError, match=message):
            run(stored(head="head.npz"), "react")


def test_a_bundle_holds_the_head(model, tmp_path):
    protocol = stored(head=str(tmp_path / "head.pt")) | {"backbones": {"llm": {"use": "stored"}}}
    protocol["data"]["validation"] = {"path": "test-out.npz", "slice": [0, 0.5]}
    protocol["data"]["test"]["slice"] = [0.5, 1]
    expected = scores_of(run(protocol, "react"), "react", "odd")
    manifest = oodbench.export("out", "react", "guard.ood", quiet=True)
    assert str(tmp_path) not in str(manifest)
    (tmp_path / "head.pt").unlink()
    with oodbench.load("guard.ood") as bundle:
        assert bundle.score("odd-out.npz")["score"].to_numpy() == pytest.approx(expected, rel=1e-5)
