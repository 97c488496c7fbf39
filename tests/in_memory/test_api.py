"""`oodbench.fit`: its scores, its arguments and the models that it takes."""

import numpy as np
import pytest
import torch
from pytorch_ood import detector as theirs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oodbench
from tests.conftest import scores_of
from tests.in_memory.support import small_net
from tests.support.classifier import images_of


@pytest.mark.parametrize("name", ["vim", "mahalanobis", "knn", "react", "odin", "adascale", "fdbd"])
def test_it_gives_the_scores_of_run(run, model, name):
    result = run(name, backbones={"cnn": model}, overrides={"data.holdout": 0})
    fitted = oodbench.fit(name, model, DataLoader(TensorDataset(*images_of("train")), 32, shuffle=True))
    assert isinstance(fitted, oodbench.Fitted)
    np.testing.assert_allclose(fitted(images_of("odd")[0]), scores_of(result, name, "odd"), 5e-3, 1e-3)


def test_normalised_vectors_are_not_rounded_and_the_model_is_untouched():
    torch.manual_seed(0)
    net, rows = nn.Sequential(nn.Linear(5, 9), nn.BatchNorm1d(9), nn.Linear(9, 3)), 4 * torch.randn(80, 5)
    scores = oodbench.fit("knn", net, rows[:60], k=3)(rows[60:])
    energies = oodbench.fit("energy", net)(rows)
    assert net.training
    assert not net[2]._forward_hooks
    reference = theirs.KNN(net.eval()[:2], k=3).to("cpu")
    reference.fit(DataLoader(TensorDataset(rows[:60], torch.zeros(60, dtype=torch.long)), 16))
    np.testing.assert_allclose(scores, reference(rows[60:]).detach(), 1e-4)
    np.testing.assert_allclose(energies, -net(rows).logsumexp(1).detach(), 1e-5)


def test_a_holdout_and_outliers(model):
    data, queries = images_of("train"), torch.cat([images_of("test")[0], images_of("odd")[0]])
    for name, options in (("gram", {"holdout": 0.2}), ("linear_probe", {"outliers": images_of("outliers")})):
        scores = oodbench.fit(name, model, data, **options)(queries)
        assert oodbench.compute_metrics(np.arange(100) >= 60, scores)["auroc"] > 0.9


def test_mistakes_are_named(model):
    images, labels = images_of("train")
    for arguments, message in (
        (("vimm", model, images), "unknown detector"),
        (("vim", images), "must be a model"),
        (("vim", None, images), "must be a model"),
        (("vim", model, []), "train data is empty"),
        (("mahalanobis", model, (images, labels - 1)), "class number from 0"),
        (("mahalanobis", model, (images, labels[:7])), "class number from 0"),
        (("mahalanobis", model, (images, ["cat"] * 240)), "class numbers"),
        (("vim", model, [images, images[..., :4]]), "after others of"),
        (("gram", model, images), "holdout"),
        (("linear_probe", model, images), "outliers"),
    ):
        with pytest.raises(oodbench.InputError, match=message):
            oodbench.fit(*arguments)
    with pytest.raises(oodbench.InputError, match="fitted on batches of shape"):
        oodbench.fit("vim", model, images)(images[0])
    with pytest.raises(oodbench.InputError, match="no data.train"):
        oodbench.fit("vim", model)(images)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_models_as_training_leaves_them():
    rows = torch.randn(40, 5, generator=torch.Generator().manual_seed(0))
    expected = -small_net().eval()(rows).logsumexp(1).detach()
    compiled, normed = small_net(), small_net()
    compiled.forward = torch.compile(compiled.forward, backend="eager")
    nn.utils.weight_norm(normed[3])
    for net in (compiled, normed, small_net().double(), small_net().half(), nn.DataParallel(small_net(), [])):
        np.testing.assert_allclose(oodbench.fit("energy", net)(rows), expected, atol=2e-3)
    assert not compiled[1].num_batches_tracked
    wrapped, plain = (oodbench.fit("gram", net, rows, holdout=0.3) for net in (nn.Sequential(small_net()), small_net()))
    torch.testing.assert_close(wrapped(2 * rows), plain(2 * rows))
    with torch.inference_mode():
        scores = oodbench.fit("odin", small_net(), rows)(rows)
    torch.testing.assert_close(scores, oodbench.fit("odin", small_net(), (rows, None))(rows))
