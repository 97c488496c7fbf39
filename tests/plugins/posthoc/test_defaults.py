"""Defaults suit few samples and sparse features, and with ample samples they are the papers' settings."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import oodbench
from oodbench.testing.problem import easy_fold, easy_network
from oodbench_posthoc.defaults import default_dimensions, default_k, default_ridge

CLASSES = 12
WIDTH = 48


@dataclass
class Problem:
    """The inputs are the features. An outlier is a weak mixture of two classes."""

    model: nn.Module
    train: Tensor
    labels: Tensor
    holdout: tuple[Tensor, Tensor]
    tested: Tensor

    def fit(self, name, labelled=True, **params):
        data = (self.train, self.labels) if labelled else self.train
        return oodbench.fit(name, self.model, data, holdout=self.holdout if labelled else None, **params)

    def auroc(self, fitted):
        is_ood = np.arange(len(self.tested)) >= len(self.tested) / 2
        return oodbench.compute_metrics(is_ood, fitted(self.tested))["auroc"]


def make_problem(kind, per_class):
    generator = torch.Generator().manual_seed(0)
    centres = 2 * torch.randn(CLASSES, WIDTH, generator=generator)
    if kind in ("sparse", "nearly sparse", "blank rows"):
        centres = 4.0 * (torch.arange(WIDTH) % CLASSES == torch.arange(CLASSES)[:, None]) - 1

    def activation(values):
        if kind == "negative":
            return values
        if kind == "nearly sparse":
            return nn.functional.softplus(values, beta=8)
        if kind == "dead":
            return values.relu() * (torch.arange(WIDTH) < WIDTH // 2)
        return values.relu()

    def draw(labels, is_ood=False):
        means = 0.4 * (centres[labels] + centres[labels - 1]) if is_ood else centres[labels]
        features = activation(means + 0.3 * torch.randn(means.shape, generator=generator))
        if kind == "blank rows":
            features[::29] = 0
        return features[..., None, None].repeat(1, 1, 2, 2)

    directions = activation(centres) - activation(centres).mean(0)
    head = nn.Linear(WIDTH, CLASSES)
    head.weight.data = 10 * directions / directions.square().sum(1, keepdim=True)
    head.bias.data = -head.weight.data @ activation(centres).mean(0)
    if kind == "never predicted":
        head.bias.data[0] = -50
    unchanged = nn.Conv2d(WIDTH, WIDTH, 1, groups=WIDTH, bias=False)
    nn.init.ones_(unchanged.weight)
    layers = OrderedDict(layer1=nn.Sequential(unchanged), pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=head)
    labels = torch.arange(per_class * CLASSES) % CLASSES
    if kind == "lone sample":
        labels = torch.cat([labels[:1], labels[labels > 0]])
    held = torch.arange(1, 6)
    tested = torch.arange(60) % CLASSES
    both = torch.cat([draw(tested), draw(tested, is_ood=True)])
    return Problem(nn.Sequential(layers), draw(labels), labels, (draw(held), held), both)


PROBLEMS = [
    ("dense", 1),
    ("dense", 5),
    ("negative", 5),
    ("lone sample", 10),
    ("never predicted", 10),
    ("sparse", 2),
    ("sparse", 30),
    ("nearly sparse", 30),
    ("blank rows", 30),
    ("dead", 30),
]
ALWAYS_SCORE = [
    *("knn", "nnguide", "mahalanobis", "relative_mahalanobis", "vim", "react"),
    *("ash", "scale"),
    *(f"pytorch_ood_{name}" for name in ("knn", "nnguide", "lts", "ash")),
]
MAY_SKIP = ["cfood", "gram", *(f"pytorch_ood_{name}" for name in ("mahalanobis", "vim", "she", "pnml"))]


@pytest.mark.parametrize("name", [*ALWAYS_SCORE, *MAY_SKIP])
def test_scores_are_sound_or_the_row_is_skipped_with_its_cause(name):
    aurocs = {}
    for kind, per_class in PROBLEMS:
        problem = make_problem(kind, per_class)
        try:
            aurocs[kind, per_class] = problem.auroc(problem.fit(name))
        except oodbench.InputError as error:
            if name not in MAY_SKIP or " need" not in str(error):
                raise
    assert ("sparse", 30) in aurocs
    assert min(aurocs.values()) > 0.75, aurocs


@pytest.mark.parametrize(
    ("name", "kind", "per_class", "note"),
    [
        ("knn", "dense", 5, "k is 1, to suit 60 training samples."),
        ("vim", "dense", 5, "dimensions is 12, to suit 60 training samples that span 48."),
        ("mahalanobis", "dense", 5, "ridge is 0.8, to suit 60 samples of 48 features."),
        ("react", "sparse", 30, "percentile is 0.991"),
        ("pytorch_ood_react", "sparse", 30, "the option percentile is 0.991"),
        ("temperature_msp", "dense", 5, "the temperature is 1"),
    ],
)
def test_the_row_shows_the_value_that_was_used(name, kind, per_class, note):
    problem = make_problem(kind, per_class)
    fitted = problem.fit(name)
    assert any(found.startswith(note) for found in fitted.notes), fitted.notes
    assert problem.auroc(fitted) > 0.9


@pytest.mark.parametrize("name", ["knn", "vim"])
def test_labels_change_nothing_for_a_detector_that_does_not_declare_them(name):
    problem = make_problem("dense", 17)
    assert torch.equal(problem.fit(name)(problem.tested), problem.fit(name, labelled=False)(problem.tested))


@pytest.mark.parametrize(
    ("name", "paper"),
    [
        ("knn", {"k": 50}),
        ("nnguide", {"k": 100}),
        ("vim", {"dimensions": WIDTH // 2}),
        ("react", {"percentile": 0.9}),
        ("relative_mahalanobis", {"ridge": 1e-6}),
    ],
)
def test_ample_samples_give_the_papers_setting(name, paper):
    problem = make_problem("dense", 400)
    fitted = problem.fit(name)
    assert not fitted.notes
    assert torch.equal(fitted(problem.tested), problem.fit(name, **paper)(problem.tested))


@pytest.mark.parametrize(
    ("samples", "classes", "features"), [(45_000, 10, 512), (45_000, 100, 512), (1_281_167, 1000, 2048)]
)
def test_the_usual_benchmarks_count_as_ample(samples, classes, features):
    context = oodbench.Context((3, 32, 32), tuple(map(str, range(classes))), 0, torch.device("cpu"), lambda net: net)
    assert default_k(samples, context) == 50
    assert default_ridge(samples, classes, features) == 0
    assert default_dimensions(samples, classes, features, rank=features) == features // 2


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("knn", {"k": 25}, "only 24 training samples"),
        ("nnguide", {"k": 25}, "only 24 training samples"),
        ("vim", {"dimensions": 24}, "leaves no residual"),
        ("react", {"percentile": 0.9}, "features are still 0"),
    ],
)
def test_an_impossible_value_is_refused(name, params, message):
    with pytest.raises(ValueError, match=message):
        make_problem("sparse", 2).fit(name, **params)


def test_a_class_without_training_samples_gets_no_flow():
    problem = make_problem("dense", 5)
    kept = problem.labels != 3
    problem.train = problem.train[kept]
    problem.labels = problem.labels[kept]
    fitted = problem.fit("energy_flow", training={"steps": 5})
    assert "class 3 has no training samples, and so no flow." in fitted.notes
    assert problem.auroc(fitted) > 0.85


@pytest.mark.parametrize("name", ["dfkde", "dfm"])
def test_anomalibs_models_on_few_images(name):
    fold = easy_fold("image")
    model = easy_network("image", True).module
    images = torch.from_numpy(fold.train.read())
    test = fold.tests["test"]
    scores = oodbench.fit(name, model, images[:6])(torch.from_numpy(test.samples.read()))
    assert oodbench.compute_metrics(test.is_ood, scores)["auroc"] > 0.9
    with pytest.raises(oodbench.InputError, match="at least"):
        oodbench.fit(name, model, images[:1])


def test_react_leaves_most_of_heavy_tailed_features():
    problem = make_problem("dense", 30)
    heavy = torch.randn(400, WIDTH, 1, 1, generator=torch.Generator().manual_seed(0)).relu().pow(4).repeat(1, 1, 2, 2)
    assert heavy.clamp(max=heavy.quantile(0.9)).sum() < 0.6 * heavy.sum()
    limit = oodbench.fit("react", problem.model, heavy).detector.limit
    assert 0.9 <= heavy.clamp(max=limit).sum() / heavy.sum() < 1
