"""DINOv2's layers against transformers, and the detectors that read them against independent references."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

import oodbench
from oodbench.engine.backbones.network import Network
from oodbench.engine.training.optimizers import make_optimizer
from oodbench.engine.training.schedule import learning_rate
from oodbench_anomaly.anomaly_dino import AnomalyDino, foreground, rotated
from oodbench_anomaly.dinomaly import Dinomaly
from oodbench_anomaly.gaussian import PatchGaussian
from oodbench_anomaly.neighbours import PatchNeighbours
from oodbench_anomaly.search import nearest
from oodbench_backbones.dinov2 import DinoV2, Encoder
from tests.conftest import scores_of
from tests.support.by_hand import fit_and_score, textures

SHAPE = (3, 56, 84)
PLAIN = {"size": None, "mean": (0,), "std": (1,)}


@pytest.fixture
def small(monkeypatch, tmp_path):
    """Returns a function that puts a narrow DINOv2 with random weights in the place of the hub's."""
    import transformers

    def make(registers=False):
        name = "Dinov2WithRegisters" if registers else "Dinov2"
        config = getattr(transformers, f"{name}Config")(
            hidden_size=32, num_attention_heads=2, image_size=98, patch_size=14
        )
        torch.manual_seed(0)
        model = getattr(transformers, f"{name}Model")(config).eval()
        for parameter in model.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        model.save_pretrained(tmp_path / "dino")
        for method in ("fetch", "cached"):
            monkeypatch.setattr(oodbench.HubFile, method, lambda file: tmp_path / "dino" / file.name)
        return model

    return make


@pytest.mark.parametrize("registers", [False, True])
def test_any_block_is_that_of_transformers(small, registers):
    theirs, images = small(registers), torch.randn(2, *SHAPE)
    network = Network(DinoV2(registers=registers, **PLAIN), SHAPE, 0).eval()
    maps, hidden = network.maps(images, ["block6", "tokens3"]), theirs(images, output_hidden_states=True).hidden_states
    patches = theirs.layernorm(hidden[6])[:, -24:].unflatten(1, (4, 6)).permute(0, 3, 1, 2)
    torch.testing.assert_close(maps["block6"], patches, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(maps["tokens3"], hidden[3], rtol=1e-3, atol=1e-4)
    network.module.vit.blocks[6].register_forward_hook(lambda *_: pytest.fail("it ran past the last block read"))
    network.maps(images, ["block6"])


def test_detectors_bring_their_backbone_and_share_one_pass(small, toy, run, rows, monkeypatch):
    small()
    passes, forward = Counter(), Encoder.forward

    def counted(self, images):
        passes.update(image.numpy().tobytes() for image in images)
        return forward(self, images)

    monkeypatch.setattr(Encoder, "forward", counted)
    brief = {"use": "dinomaly", "backbone": "dinov2", "params": {"training": {"steps": 2}}}
    result = run("patch_gaussian", "anomaly_dino", brief, {"use": "knn", "params": {"k": 1}}, seeds=[0, 1])
    assert not result.failed
    assert list(result.record["protocol"]["backbones"]) == ["dinov2"]
    repeated = [count for count in passes.values() if count > 1]
    assert len(passes) >= 120
    assert len(repeated) <= 8  # probes, and the image that fills up a set's last batch
    manifest = oodbench.export("out", "anomaly_dino", "b", false_alarm=0.2, quiet=True)
    assert manifest["heat"]
    alone = run("patch_gaussian", seeds=[0, 1], out="alone")
    assert (scores_of(alone, "patch_gaussian") == scores_of(result, "patch_gaussian")).all()


def patches_of(images, layer):
    with torch.no_grad():
        return Network(DinoV2(**PLAIN), SHAPE, 0).eval().maps(images, [layer])[layer].flatten(2).mT.numpy()


def test_the_gaussian_against_scipy(small):
    small()
    train, test = textures(12, SHAPE, 0), textures(3, SHAPE, 1, spot=True)
    good = patches_of(train, "block6").reshape(-1, 32).astype(float)
    covariance = np.cov(good.T, bias=True)
    inverse = np.linalg.inv(covariance + 0.001 * np.trace(covariance) / 32 * np.eye(32))
    distances = cdist(patches_of(test, "block6").reshape(-1, 32), [good.mean(0)], "mahalanobis", VI=inverse)
    result = fit_and_score(PatchGaussian(top=0.1), DinoV2(**PLAIN), train, test)
    assert result.values.numpy() == pytest.approx(np.sort(distances.reshape(3, 24))[:, -2:].mean(1), rel=1e-3)


def test_patch_neighbours_against_scipy(small):
    small()
    train, test, detector = textures(12, SHAPE, 0), textures(3, SHAPE, 1, spot=True), PatchNeighbours(top=0.1)
    good, queries = (patches_of(images, detector.layers[0]).reshape(-1, 32).astype(float) for images in (train, test))
    covariance = np.cov(good.T, bias=True)
    inverse = np.linalg.inv(covariance + 0.1 * np.trace(covariance) / 32 * np.eye(32))
    distances = cdist(queries, good, "mahalanobis", VI=inverse).min(1).reshape(3, 4, 6)
    result = fit_and_score(detector, DinoV2(**PLAIN), train, test)
    assert result.maps.numpy() == pytest.approx(distances, rel=1e-2)
    assert result.values.numpy() == pytest.approx(np.sort(distances.reshape(3, 24))[:, -2:].mean(1), rel=1e-3)


@given(st.integers(1, 1500), st.integers(1, 2500), st.integers(1, 3))
def test_nearest_neighbours_against_scipy(queries, bank, count):
    one, other = np.random.default_rng(bank).normal(size=(2, 2500, 3))
    expected = np.sort(cdist(one[:queries], other[:bank], "sqeuclidean"))[:, :count]
    assert np.allclose(nearest(torch.tensor(one[:queries]), torch.tensor(other[:bank]), count), expected)


class Tokens(torch.nn.Module):
    """Stands in for the feature extractor of anomalib's models, with transformers' network."""

    patch_size = 14

    def __init__(self, model, **settings):
        super().__init__()
        self.model, self.settings = model, settings
        self.num_register_tokens = getattr(model.config, "num_register_tokens", 0)

    def forward(self, images):
        hidden = self.model(images, output_hidden_states=True).hidden_states[1:]
        if self.settings["norm"]:
            hidden = [self.model.layernorm(tokens)[:, 1:] for tokens in hidden]
        return {f"blocks.{number}": tokens for number, tokens in enumerate(hidden)}


@pytest.mark.parametrize("neighbours", [1, 3])
def test_anomaly_dino_is_anomalibs(small, monkeypatch, neighbours):
    from anomalib.models.image.anomaly_dino import torch_model

    model = small()
    monkeypatch.setattr(torch_model, "TimmFeatureExtractor", lambda **settings: Tokens(model, **settings))
    train, test = textures(6, SHAPE, 0), torch.cat([textures(2, SHAPE, 1), textures(2, SHAPE, 2, spot=True)])
    theirs = torch_model.AnomalyDINOModel(neighbours)
    with torch.no_grad():
        theirs(train)
        theirs.fit()
        expected = theirs.eval()(test).pred_score[:, 0]
    detector = AnomalyDino(layers=("grid",), neighbours=neighbours)
    torch.testing.assert_close(
        fit_and_score(detector, DinoV2(**PLAIN), train, test).values, expected, rtol=1e-3, atol=0
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_foreground_is_anomalibs(seed):
    from anomalib.models.image.anomaly_dino.torch_model import AnomalyDINOModel

    random = np.random.default_rng(seed)
    shape = np.pad(random.random((8, 10)) < 0.8, 4)
    patches = (40 * shape[..., None] * random.normal(size=8) / 3 + random.normal(size=(16, 18, 8))).astype(np.float32)
    expected = AnomalyDINOModel.compute_background_masks(patches.reshape(1, -1, 8), (16, 18)).reshape(16, 18)
    assert expected.any() and not expected.all()
    assert (foreground(torch.tensor(patches)).numpy() == expected).all()


def test_rotations_against_scipy(small):
    image = torch.tensor(ndimage.gaussian_filter(np.random.default_rng(0).random((1, 1, 20, 30)), 1))
    expected = ndimage.rotate(image[0, 0], 45, reshape=False, order=1, mode="reflect")
    assert rotated(image, 45)[0, 0].numpy() == pytest.approx(expected, abs=1e-6)
    small()
    train = textures(1, SHAPE, 0, spot=True)
    plain, turned = (
        fit_and_score(AnomalyDino(rotate=rotate), DinoV2(**PLAIN), train, train.flip(2, 3)).values for rotate in (0, 1)
    )
    assert turned < 1e-4 < plain


def test_dinomaly_is_anomalibs(small, monkeypatch):
    from anomalib.models.image.dinomaly import torch_model

    model = small(registers=True)
    monkeypatch.setattr(torch_model, "TimmFeatureExtractor", lambda **settings: Tokens(model, **settings))
    monkeypatch.setitem(torch_model.DINO_ARCHITECTURES["small"], "embed_dim", 32)
    monkeypatch.setitem(torch_model.DINO_ARCHITECTURES["small"], "num_heads", 1)
    detector, test = Dinomaly(), textures(3, SHAPE, 1, spot=True)
    ours = fit_and_score(detector, DinoV2(registers=True, **PLAIN), textures(6, SHAPE, 0), test)
    theirs = torch_model.DinomalyModel("vit_small_patch14_reg4_dinov2").eval()
    theirs.bottleneck[0].load_state_dict(detector.decoder.bottleneck.state_dict())
    theirs.decoder.load_state_dict(detector.decoder.blocks.state_dict())
    with torch.no_grad():
        expected = theirs(test)
    torch.testing.assert_close(ours.values, expected.pred_score, rtol=1e-4, atol=0)
    torch.testing.assert_close(ours.maps, expected.anomaly_map[:, 0], rtol=1e-3, atol=0)


def test_dinomalys_optimiser_and_rates_are_anomalibs():
    from anomalib.models.image.dinomaly import components

    training = Dinomaly.training
    reference = make_optimizer(torch.nn.Linear(1, 1), training, fused=False)
    assert isinstance(reference, components.StableAdamW)
    assert reference.defaults["amsgrad"]
    schedule = components.WarmCosineScheduler(reference, 2e-3, 2e-4, 5000, 100).schedule
    assert [learning_rate(training, step, 5000) for step in range(5000)] == pytest.approx(schedule, abs=2.1e-5)
