"""Models, checkpoints and loaders as users bring them: each gets the right scores, or a refusal."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import oodbench
from oodbench.engine.backbones.checkpoints import load_checkpoint
from oodbench_backbones.small import SmallCnn
from tests.conftest import scores_of, stripes

IMAGES = torch.rand(9, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class Net(nn.Module):
    """`middle` acts on the pooled N×6×1×1 features."""

    def __init__(self, middle=lambda pooled: pooled.flatten(1)):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU())
        self.fc = nn.Linear(6, 4)
        self.middle = middle

    def forward(self, images):
        return self.fc(self.middle(self.body(images).mean((2, 3), keepdim=True)))


class AlwaysTraining(Net):
    def train(self, mode=True):
        return super().train(True)


@pytest.mark.parametrize("detector", ["energy", "knn", "odin"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Net(torch.squeeze),
        lambda: Net(lambda pooled: functional.dropout(pooled, 0.5).flatten(1)),
        lambda: Net(lambda pooled: functional.dropout2d(pooled, 0.02).squeeze()),
        AlwaysTraining,
    ],
)
def test_habits_that_can_be_made_up_for(make, detector):
    params = {"k": 2} if detector == "knn" else {}
    expected = oodbench.fit(detector, Net(), IMAGES, **params)(1 - IMAGES)
    scores = oodbench.fit(detector, make(), IMAGES, batch_size=4, **params)(1 - IMAGES)
    torch.testing.assert_close(scores, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (lambda pooled: (pooled + torch.randn_like(pooled)).flatten(1), "random"),
        (lambda pooled: pooled.flatten(1) * (np.random.random() > 0.3), "random"),
        (lambda pooled: (pooled - pooled.mean(0)).flatten(1), "others in its batch"),
        (lambda pooled: pooled.flatten(1) / len(pooled), "others in its batch"),
        (nn.Sequential(nn.Flatten(), nn.BatchNorm1d(6, track_running_stats=False)), "others in its batch"),
    ],
)
def test_habits_that_are_refused(middle, message):
    with pytest.raises(oodbench.InputError, match=message):
        oodbench.fit("knn", Net(middle), IMAGES)


@pytest.mark.parametrize("wrapper", ["_orig_mod", "module", "_fsdp_wrapped_module._checkpoint_wrapped_module"])
def test_wrappers_inside_the_names_of_a_checkpoint(wrapper):
    weights = {name: tensor + 1 for name, tensor in Net().state_dict().items()}
    torch.save({f"module.{name.replace('body.', f'body.{wrapper}.')}": t for name, t in weights.items()}, "w.pt")
    plain = Net()
    parallel = nn.DataParallel(Net(), [])
    for module in (plain, parallel):
        load_checkpoint(module, Path("w.pt"), str)
    torch.testing.assert_close(plain.state_dict(), weights)
    torch.testing.assert_close(parallel.module.state_dict(), weights)


CLASSES = torch.arange(9) % 3
ONE_HOT = functional.one_hot(CLASSES).float()


@pytest.mark.parametrize("labels", [ONE_HOT, 0.1 + 0.7 * ONE_HOT, CLASSES.float(), {"label": CLASSES, "id": CLASSES}])
def test_labels_that_name_a_class(labels):
    expected = oodbench.fit("mahalanobis", Net(), (IMAGES, CLASSES), ridge=0.1)(1 - IMAGES)
    scores = oodbench.fit("mahalanobis", Net(), [(IMAGES, labels)], ridge=0.1)(1 - IMAGES)
    torch.testing.assert_close(scores, expected)


class Boxes(torch.utils.data.Dataset):
    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, row):
        return IMAGES[row], {"boxes": torch.zeros(row, 4)}


@pytest.mark.parametrize("data", [(IMAGES, 1 - ONE_HOT), (IMAGES, CLASSES - 0.5), (IMAGES, ["cat"] * 9), Boxes()])
def test_labels_that_name_none_matter_only_to_a_detector_that_reads_them(data):
    expected = oodbench.fit("knn", Net(), IMAGES, k=2)(1 - IMAGES)
    torch.testing.assert_close(oodbench.fit("knn", Net(), data, k=2)(1 - IMAGES), expected)
    with pytest.raises(oodbench.InputError, match="class"):
        oodbench.fit("mahalanobis", Net(), data)


def test_a_checkpoint_must_say_how_it_was_normalised(run, toy):
    torch.save(SmallCnn().build((1, 8, 8), 3).state_dict(), "w.pt")
    toy["backbones"] = {"net": {"use": "small_cnn", "weights": "w.pt"}}
    with pytest.raises(oodbench.InputError, match=r"backbones.net: .*`mean: \[0\]` and `std: \[1\]`"):
        run("energy")
    assert not Path("out").exists()
    toy["backbones"]["net"] |= {"mean": [0], "std": [1]}
    assert not run("energy").failed


def trained(layers, pixels, labels, mean=0.0, std=1.0):
    torch.manual_seed(0)
    model = nn.Sequential(*layers())
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(100):
        optimiser.zero_grad()
        functional.cross_entropy(model((pixels / 255 - mean) / std), labels).backward()
        optimiser.step()
    return model.eval()


@pytest.mark.parametrize("norm", [nn.Identity, nn.BatchNorm2d])
def test_a_bare_module_that_expects_normalised_images(norm):
    def layers():
        return nn.Conv2d(1, 4, 3), norm(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2)

    labels = torch.arange(60) % 2
    noise = torch.randint(0, 60, (60, 1, 8, 8), generator=torch.Generator().manual_seed(0))
    pixels = (noise + 40 + 100 * labels.view(-1, 1, 1, 1)).byte()  # dark or bright
    normalised = trained(layers, pixels, labels, 0.5, 0.25)
    with pytest.raises(oodbench.InputError, match="seems to expect normalised images"):
        oodbench.fit("energy", normalised, (pixels, labels))
    declared = oodbench.ModuleBackbone(module=normalised, mean=(0.5,), std=(0.25,))
    expected = -normalised((pixels / 255 - 0.5) / 0.25).logsumexp(1).detach()
    np.testing.assert_allclose(oodbench.fit("energy", declared, (pixels, labels))(pixels), expected, atol=1e-3)
    raw = trained(layers, pixels, labels)
    expected = -raw(pixels / 255).logsumexp(1).detach()
    np.testing.assert_allclose(oodbench.fit("energy", raw, (pixels, labels))(pixels), expected, atol=1e-3)


def test_classes_in_another_order(run):
    data = stripes(90, [0, 2, 4], 9)
    pixels = torch.from_numpy(data["images"][:, None])
    shifted = (torch.from_numpy(data["labels"]) // 2 + 1) % 3
    model = trained(lambda: (nn.Flatten(), nn.Linear(64, 3)), pixels, shifted)
    with pytest.raises(oodbench.InputError, match=r"logit_order: \[1, 2, 0\]"):
        run("energy", backbones={"cnn": model})
    ordered = oodbench.ModuleBackbone(module=model, logit_order=(1, 2, 0))
    result = run("energy", "react", backbones={"cnn": ordered})
    assert result.record["backbones"][0]["accuracy"] == 1
    odd = torch.from_numpy(np.load("odd.npz")["images"][:, None]) / 255
    assert scores_of(result, "energy", "odd") == pytest.approx(-model(odd).logsumexp(1).detach().numpy(), abs=1e-4)
