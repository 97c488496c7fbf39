"""`oodbench.Fitted`: its threshold, its tables, and what it shows of itself."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler, TensorDataset

import oodbench
from oodbench.registry import _OF_THE_CORE
from oodbench.testing.problem import Stages
from tests.in_memory.support import rows, small_net
from tests.support.classifier import images_of

TRAIN = rows(60, 0)
HOLDOUT = rows(99, 1)


def test_the_threshold_is_the_holdouts_conformal_quantile_and_a_table_has_all_of_a_loader():
    net = small_net().eval()
    logits = net(HOLDOUT).detach()
    labels = torch.where(torch.arange(99) < 80, logits.argmax(1), (logits.argmax(1) + 1) % 3)
    loader = DataLoader(TensorDataset(HOLDOUT, labels), 7)
    guard = oodbench.fit("energy", net, holdout=loader, class_names=["a", "b", "c"])
    energies = -logits.logsumexp(1).numpy()
    assert "none yet" in repr(guard)
    assert guard.threshold(0.1, review=0.2) == pytest.approx(np.sort(energies)[89])

    table = guard.score(loader)
    np.testing.assert_allclose(table["score"], energies, 1e-5)
    np.testing.assert_allclose(np.stack(table["logits"]), logits, atol=1e-5)
    assert table["prediction"].tolist() == ["abc"[number] for number in logits.argmax(1)]
    assert (table["prediction"] == table["label"]).sum() == 80
    far_from_the_limits = table.sort_values("score").drop(index=np.argsort(energies)[[69, 89]])
    assert far_from_the_limits["verdict"].tolist() == ["good"] * 69 + ["review"] * 19 + ["bad"] * 9
    accuracy = np.mean(np.argsort(energies)[:70] < 80)
    assert repr(guard).startswith("Fitted energy on Sequential\n")
    assert f"Accuracy: {accuracy:.1%} on those it accepts, 80.8% on all" in repr(guard)
    assert guard(HOLDOUT[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("name", "holdout", "cause"),
    [
        ("knn", None, "there is no holdout"),
        ("knn", 0.5, "the model may have been trained"),
        ("knn", torch.cat([TRAIN[:20], HOLDOUT]), "repeats samples"),
        ("knn", HOLDOUT[:10].repeat(5, 1), "10 held-out good parts"),
        ("gram", HOLDOUT[:20], "read the whole holdout"),
    ],
)
def test_no_threshold_comes_from_samples_that_are_not_new(name, holdout, cause):
    guard = oodbench.fit(name, small_net(), TRAIN, holdout=holdout)
    with pytest.raises(oodbench.InputError, match=cause):
        guard.threshold()
    with pytest.raises(oodbench.InputError, match=cause):
        guard.export("guard.ood")
    with pytest.raises(oodbench.InputError, match="repeats samples"):
        guard.threshold(holdout=TRAIN)
    later = rows(19, 2)
    assert guard.threshold(holdout=later) == pytest.approx(guard(later).max())


class Augmented(TensorDataset):
    def __getitem__(self, position):
        return self.tensors[0][position] + 0.01 * torch.randn(5)


def test_a_random_transform_does_not_hide_that_the_holdout_is_training_data():
    data = Augmented(HOLDOUT)
    train = DataLoader(Subset(data, range(60)), 16, shuffle=True)
    for holdout in (train, data, DataLoader(data, 16, sampler=SubsetRandomSampler(range(50, 99)))):
        guard = oodbench.fit("knn", small_net(), train, holdout=holdout)
        for keywords in ({}, {"holdout": holdout}):
            with pytest.raises(oodbench.InputError, match="repeats samples"):
                guard.threshold(**keywords)
    for new in (DataLoader(data, 16, sampler=SubsetRandomSampler(range(60, 99))), Augmented(TRAIN)):
        assert guard.threshold(holdout=new) > 0
    torch.testing.assert_close(pickle.loads(pickle.dumps(guard))(TRAIN), guard(TRAIN))


def named(inputs, labels, classes):
    data = TensorDataset(inputs, labels)
    data.classes = classes
    return data


def test_labels_never_get_the_names_of_other_classes():
    labels = torch.arange(99) % 3
    holdout = named(HOLDOUT, labels, ["n1", "n2", "n3"])
    oodbench.fit("energy", small_net(), holdout=holdout, class_names=["a", "b", "c"]).save("guard.fit")
    guard = oodbench.Fitted.load("guard.fit", small_net())
    for classes, expected in (("n1 n2 n3", "abc"), ("n3 n1 n2", "cab"), ("b a c", "bac"), ("a c d", ""), ("x y z", "")):
        table = guard.score(named(TRAIN[:3], labels[:3], classes.split()))
        assert "".join(table.get("label", "")) == expected
    guard = oodbench.fit("energy", small_net(), holdout=named(HOLDOUT, labels, list("acd")), class_names=list("abc"))
    assert guard.export("guard.ood")["classifier"] == {"classes": ["a", "b", "c"]}


def test_data_with_fewer_classes_than_logits_gives_no_accuracy():
    holdout = named(HOLDOUT, torch.arange(99) % 2, ["b", "c"])
    guard = oodbench.fit("energy", small_net(), holdout=holdout)
    for keywords in ({}, {"holdout": holdout}):
        guard.threshold(**keywords)
        assert "Accuracy" not in repr(guard)
    assert "label" not in guard.score(holdout)


def test_a_holdout_alone_shows_the_order_of_the_classes_and_the_scale(model):
    images, labels = images_of("train")
    pictures = (255 * images).round().byte()
    reordered = (pictures, (labels + 1) % 3)
    with pytest.raises(oodbench.InputError, match="logit_order"):
        oodbench.fit("energy", model, holdout=reordered)
    guard = oodbench.fit("energy", model)
    with pytest.raises(oodbench.InputError, match="logit_order"):
        guard.threshold(holdout=reordered)
    guard.threshold(holdout=(images - 0.5) / 0.25)
    with pytest.raises(oodbench.InputError, match="same transform"):
        guard(pictures)


def test_a_detector_that_reads_the_holdout_gets_its_threshold_from_the_other_half():
    class Memorising(oodbench.Detector):
        needs = {"inputs"}

        def fit(self, data):
            self.bank = data.holdout.map(lambda batch: batch.inputs)

        def score(self, batch):
            return (batch.inputs[:, None] - self.bank).norm(dim=2).amin(1)

    fitted = oodbench.fit(Memorising(), data=TRAIN, holdout=HOLDOUT)
    scores = fitted(HOLDOUT)
    unread = scores[scores > 0]
    assert len(unread) == 49
    assert fitted.threshold(0.02) == unread.max()
    with pytest.raises(oodbench.InputError, match="repeats samples"):
        fitted.threshold(holdout=HOLDOUT)


def test_a_share_sets_the_threshold_of_a_model_that_never_saw_the_data():
    backbone = oodbench.ModuleBackbone(module=small_net(), pretrained=True)
    guard = oodbench.fit("knn", backbone, TRAIN, holdout=0.4, k=1)
    assert guard.threshold() == pytest.approx(guard(TRAIN).max())


def test_the_users_module_is_left_as_it_was_and_may_change_later():
    net = small_net().double()
    net[0].requires_grad_(False)
    net[3].register_forward_hook(lambda *_: None)
    weights = copy.deepcopy(net.state_dict())
    guard = oodbench.fit("gram", net, TRAIN, holdout=HOLDOUT)
    guard.export("guard.ood")
    guard.save("guard.fit")
    oodbench.Fitted.load("guard.fit", net)
    oodbench.load("guard.ood", model=net)
    torch.testing.assert_close(net.state_dict(), weights, rtol=0, atol=0)
    assert all(layer.training for layer in net.modules())
    assert [parameter.requires_grad for parameter in net.parameters()] == [False] * 2 + [True] * 4
    assert [len(layer._forward_hooks) + len(layer._forward_pre_hooks) for layer in net] == [0, 0, 0, 1]

    scores = guard(TRAIN)
    net[3] = torch.nn.Linear(9, 7)
    guard.save("guard.fit")
    torch.testing.assert_close(oodbench.Fitted.load("guard.fit", small_net(1))(TRAIN), scores)


def save_pictures(folder, images, names):
    for image, name in zip(images, names, strict=True):
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image[0]).round().byte().numpy()).save(Path(folder, name))


def test_folders_keep_their_labels_though_one_lacks_a_class_and_the_onnx_file_takes_pictures(model, cli):
    names = np.array(["ant", "bee", "cat"])
    for role, kept in (("train", (0, 1, 2)), ("test", (1, 2))):
        images, labels = images_of(role)
        chosen = np.flatnonzero(np.isin(labels, kept))[:40]
        save_pictures(role, images[chosen], [f"{names[labels[row]]}/{row}.png" for row in chosen])
    guard = oodbench.fit("energy", model, "train", holdout="test")
    guard.threshold()
    assert guard.classes == names.tolist()
    assert "100.0% on all" in repr(guard)
    guard.export("guard.onnx")
    assert cli("score", "guard.onnx", "test", "--out", "scores.csv")[0] == 0
    table = pd.read_csv("scores.csv")
    assert table["prediction"].tolist() == [Path(file).parent.name for file in table["file"]]
    assert sorted(table["score"]) == pytest.approx(sorted(guard("test").tolist()), abs=1e-4)


def test_a_detector_gets_its_own_backbones(toy, monkeypatch):
    monkeypatch.setattr("oodbench_anomaly.fast.PatchFast.default_backbone", {"use": "frozen"})
    monkeypatch.setitem(_OF_THE_CORE["backbones"], "frozen", Frozen)  # in place of a download
    random = torch.Generator().manual_seed(0)
    images = 0.4 + 0.1 * torch.rand(52, 1, 32, 32, generator=random)
    save_pictures("parts/good", images[:50], [f"part{row // 2}_view{row % 2}.png" for row in range(50)])
    images[-1, :, 8:16, 8:16] = 1
    save_pictures("new", images[50:], ["good.png", "spot.png"])

    fitted = oodbench.fit("patch_fast", data="parts", holdout=0.8)
    fitted.threshold()
    assert fitted.score("new").to_dict("list")["verdict"][1] == "bad"
    assert list(fitted.score("new")) == ["score", "p_value", "verdict"]
    assert fitted.export("parts.ood")["threshold"]["false_alarm"]["parts"] == 20
    verdicts = list(oodbench.load("parts.ood").stream("new"))
    assert [verdict.score for verdict in verdicts] == pytest.approx(fitted("new").tolist(), abs=1e-3)
    assert verdicts[1].boxes
    with pytest.raises(oodbench.InputError, match="normalises images for its own backbones"):
        oodbench.fit("patch_fast", data=(images - 0.5) / 0.02)
    Path("new").rename("parts/bad")
    with pytest.raises(oodbench.InputError, match="has the class 'bad'"):
        oodbench.fit("patch_fast", data="parts")


class Frozen(Stages):
    def trains(self):
        return False
