"""The newer post-hoc detectors against pytorch-ood, scikit-learn, or their formulas one sample at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytorch_ood import detector as theirs
from scipy.special import logsumexp, softmax
from sklearn.covariance import EmpiricalCovariance
from sklearn.neighbors import NearestNeighbors
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oodbench
from oodbench_posthoc.moments import moments_of
from oodbench_posthoc.quantiles import quantile

MEAN, STD = torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1), torch.tensor([0.1, 0.2, 0.4]).view(3, 1, 1)


class Case:
    """A random network with 200 features, whose backbone normalises its inputs."""

    def __init__(self):
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Flatten(), nn.Linear(300, 200), nn.Softplus(), nn.Linear(200, 4)).eval()
        self.train, self.queries = torch.rand(600, 3, 10, 10), torch.rand(12, 3, 10, 10) ** 1.2
        self.labels = torch.arange(600) % 4
        self.weight, self.bias = (tensor.detach().double().numpy() for tensor in self.net[3].parameters())

    def ours(self, name, **params):
        backbone = oodbench.ModuleBackbone(module=self.net, mean=(0.4, 0.5, 0.6), std=(0.1, 0.2, 0.4))
        return oodbench.fit(name, backbone, (self.train, self.labels), **params)(self.queries).numpy()

    def theirs(self, detector):
        if detector.requires_fit:
            detector.to("cpu").fit(DataLoader(TensorDataset((self.train - MEAN) / STD, self.labels), 64))
        return detector((self.queries - MEAN) / STD).detach().numpy()

    def features(self, images):
        return self.net[:3]((images - MEAN) / STD).detach().double().numpy()

    def logits(self, features):
        return features @ self.weight.T + self.bias


@pytest.fixture(scope="module")
def case():
    return Case()


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_against_pytorch_ood(case):
    encoder, head = case.net[:3], case.net[3]
    maps, on_maps = nn.Sequential(encoder, nn.Unflatten(1, (200, 1, 1))), nn.Sequential(nn.Flatten(), head)
    close = np.testing.assert_allclose
    close(case.ours("fdbd"), 3 * case.theirs(theirs.fDBD(encoder, head)), 1e-3)  # theirs is a mean over classes
    close(case.ours("nci", alpha=0.01), case.theirs(theirs.NCI(encoder, head, alpha=0.01)), 1e-4)
    close(case.ours("nnguide", share=1, k=7), case.theirs(theirs.NNGuide(encoder, head, k=7)), 1e-4)
    close(case.ours("scale", percentile=0.65), case.theirs(theirs.SCALE(maps, on_maps, percentile=0.65)), 1e-4)


@pytest.mark.parametrize("name", ["mahalanobis_pp", "ssd"])
def test_gaussians_on_unit_features(case, name):
    train, queries = unit(case.features(case.train)), unit(case.features(case.queries))
    labels = case.labels.numpy() * (name != "ssd")
    means = np.stack([train[labels == label].mean(0) for label in np.unique(labels)])
    gaussian = EmpiricalCovariance(assume_centered=True).fit(train - means[labels])
    expected = np.min([gaussian.mahalanobis(queries - mean) for mean in means], axis=0)
    np.testing.assert_allclose(case.ours(name, ridge=1e-12), expected, 1e-3)


def test_residual(case):
    origin = -np.linalg.pinv(case.weight) @ case.bias
    principal = np.linalg.svd(case.features(case.train) - origin, full_matrices=False).Vh[:20]
    centred = case.features(case.queries) - origin
    expected = np.linalg.norm(centred - centred @ principal.T @ principal, axis=1)
    np.testing.assert_allclose(case.ours("residual", dimensions=20), expected, 1e-3)


@pytest.mark.parametrize("memory_gb", [1, 0])
def test_relation(case, memory_gb):
    train, expected = case.features(case.train), []
    for feature in case.features(case.queries):
        edges = (unit(train) @ unit(feature)) * (softmax(case.logits(train), 1) @ softmax(case.logits(feature)))
        expected.append(-np.sum(edges[edges > 0.2] ** 2))
    np.testing.assert_allclose(case.ours("relation", power=2, cutoff=0.2, memory_gb=memory_gb), expected, 5e-3)


def test_cfood(case):
    train, expected = unit(case.features(case.train[:80])), []
    for feature in unit(case.features(case.queries)):
        neighbours = NearestNeighbors().fit([*train, feature]).kneighbors(train, 81, return_distance=False)
        expected.append(next(k for k in range(81) if (neighbours[:, : k + 1] == 80).sum() >= 8) / 80)
    fitted = oodbench.fit("cfood", case.net, (case.train[:80] - MEAN) / STD, reach=0.1)
    np.testing.assert_allclose(fitted((case.queries - MEAN) / STD), expected, 1e-6)


def test_dropout_approaches_torchs_own(case):
    features = torch.tensor(case.features(case.queries)).float().expand(4000, -1, -1)
    expected = -case.net[3](nn.functional.dropout(features, 0.9)).softmax(2).mean(0).amax(1).detach()
    np.testing.assert_allclose(case.ours("dropout", rate=0.9, draws=2000), expected, atol=0.025)
    assert np.abs(case.ours("msp") - expected.numpy()).mean() > 0.025


def gradient_of(case, image, confidence):
    normalised = ((image - MEAN) / STD)[None].requires_grad_()
    confidence(case.net(normalised)[0]).backward()
    return normalised.detach().flatten(), normalised.grad.flatten()


def test_iodin(case):
    expected = []
    for image in case.queries:
        values, gradient = gradient_of(case, image, lambda logits: (logits / 2).log_softmax(0).max())
        where = gradient.abs().argmax()
        values[where] += 0.3 * gradient[where].sign() / STD.flatten()[where // 100]
        expected.append(-(case.net(values[None]) / 2).softmax(1).max().item())
    np.testing.assert_allclose(case.ours("iodin", temperature=2, epsilon=0.3), expected, 1e-5)


@pytest.mark.parametrize("variant", ["a", "l"])
def test_adascale(case, variant):
    def reaction(image):
        values, gradient = gradient_of(case, image, torch.max)
        quiet = gradient.abs().argsort()[:15]
        values[quiet] += 0.5 * gradient[quiet].sign()
        before, after = case.features(image[None])[0], case.net[:3](values[None])[0].detach().numpy()
        top = np.argsort(-before)
        return after[top[:10]].sum() + 10 * np.abs(before - after)[top[:2]].sum()

    holdout, expected = torch.rand(20, 3, 10, 10), []  # too few to keep any for a threshold
    reference = np.array([reaction(image) for image in holdout])
    for image, feature in zip(case.queries, case.features(case.queries), strict=True):
        percentile = 60 + 20 * np.mean(reference > reaction(image))
        ratio = feature.sum() / np.sort(feature)[round(2 * percentile) :].sum()
        logits = case.logits(np.exp(ratio) * feature) if variant == "a" else ratio**2 * case.logits(feature)
        expected.append(-logsumexp(logits))
    ours = case.ours("adascale", holdout=holdout, low=0.6, high=0.8, variant=variant)
    np.testing.assert_allclose(ours, expected, 1e-4)


@given(arrays(np.float32, st.integers(1, 60), elements=st.floats(-1e6, 1e6, width=32)), st.floats(0, 1))
def test_the_streamed_quantile_is_numpys(values, share):
    expected = np.quantile(values.astype(float), share)
    assert quantile(lambda: np.array_split(values, 3), share) == pytest.approx(expected, rel=1e-9, abs=1e-6)


@given(st.integers(0, 99), st.integers(1, 40))
def test_streamed_moments_far_from_zero(seed, size):
    random = np.random.default_rng(seed)
    labels = random.choice([0, 1, 3], 50)
    rows = random.normal(size=(50, 4)) + 1e7 * labels[:, None]
    moments = moments_of(zip(torch.tensor(rows).split(size), torch.tensor(labels).split(size), strict=True), 5)
    centred = np.concatenate([rows[labels == label] - rows[labels == label].mean(0) for label in np.unique(labels)])
    np.testing.assert_allclose(moments.within, centred.T @ centred / 50, atol=1e-7)
    np.testing.assert_allclose(moments.pooled().within, np.cov(rows.T, bias=True), 1e-9)
