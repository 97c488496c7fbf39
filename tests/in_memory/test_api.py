"""`oodbench.fit`."""

import gc
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pytorch_ood import detector as theirs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oodbench
from oodbench.engine.fitted import Fitted
from tests.conftest import scores_of
from tests.plugins.posthoc.test_against_pytorch_ood import images_of, model  # noqa: F401


@pytest.mark.parametrize("name", ["vim", "mahalanobis", "knn", "react", "odin", "adascale", "fdbd"])
def test_it_gives_the_scores_of_run(run, model, name):  # noqa: F811
    result = run(name, backbones={"cnn": model}, overrides={"data.holdout": 0})
    fitted = oodbench.fit(name, model, DataLoader(TensorDataset(*images_of("train")), 32, shuffle=True))
    assert isinstance(fitted, Fitted)
    np.testing.assert_allclose(fitted(images_of("odd")[0]), scores_of(result, name, "odd"), 5e-3, 1e-3)


def test_every_form_of_data_gives_one_result(model):  # noqa: F811
    (images, labels), queries = images_of("train"), images_of("odd")[0]
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(f"folder/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image[0]).round().byte().numpy()).save(f"folder/{label}/{number}.png")
    pairs = list(zip(images.split(50), labels.split(50), strict=True))
    forms = [
        TensorDataset(images, labels),
        (images.double().numpy(), labels.tolist()),
        ((255 * images).round().byte(), labels),
        iter(pairs),
        [{"pixel_values": some, "labels": classes} for some, classes in pairs],
        "folder",
        Path("train.npz"),
    ]
    expected = oodbench.fit("mahalanobis", model, (images, labels), ridge=0.01)(queries)
    for form in forms:
        fitted = oodbench.fit("mahalanobis", model, form, input={"size": 8, "channels": 1}, ridge=0.01)
        torch.testing.assert_close(fitted(queries), expected, rtol=1e-3, atol=0)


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


def test_no_file_stays(model, tmp_path, monkeypatch):  # noqa: F811
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    data, queries = images_of("train"), images_of("odd")[0]
    held, streamed = oodbench.fit("knn", model, data), oodbench.fit("knn", model, data, memory_gb=0)
    gc.collect()
    assert len(list(scratch.glob("oodbench-*"))) == 1
    torch.testing.assert_close(streamed(queries), held(queries))
    del streamed
    gc.collect()
    assert not list(scratch.glob("oodbench-*"))
    assert not (tmp_path / "cache").exists()


def test_a_holdout_and_outliers(model):  # noqa: F811
    data, queries = images_of("train"), torch.cat([images_of("test")[0], images_of("odd")[0]])
    for name, options in (("gram", {"holdout": 0.2}), ("linear_probe", {"outliers": images_of("outliers")})):
        scores = oodbench.fit(name, model, data, **options)(queries)
        assert oodbench.compute_metrics(np.arange(100) >= 60, scores)["auroc"] > 0.9


def test_mistakes_are_named(model):  # noqa: F811
    images, labels = images_of("train")
    for arguments, message in (
        (("vimm", model, images), "unknown detector"),
        (("vim", images), "must be a model"),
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


def small_net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 9), nn.BatchNorm1d(9), nn.ReLU(), nn.Linear(9, 3))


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


def test_labels_are_not_guessed():
    rows, labels = torch.randn(12, 5), torch.arange(12) % 3
    with pytest.raises(oodbench.InputError, match="'kind' in the train data may be its labels"):
        oodbench.fit("mahalanobis", small_net(), [{"image": rows, "kind": labels}])
    with pytest.raises(oodbench.InputError, match="a label is 3, and the model's logits are 0 to 2"):
        oodbench.fit("temperature_msp", small_net(), (rows, labels + 1), holdout=0.5)
    with pytest.raises(oodbench.InputError, match="input.sise: unknown key"):
        oodbench.fit("knn", small_net(), "folder", input={"sise": 3})
