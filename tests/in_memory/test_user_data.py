"""The forms of data and labels that `fit` reads."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

import oodbench
from tests.in_memory.support import small_net
from tests.support.classifier import images_of


def test_every_form_of_data_gives_one_result(model):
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


def test_labels_are_not_guessed():
    rows, labels = torch.randn(12, 5), torch.arange(12) % 3
    with pytest.raises(oodbench.InputError, match="'kind' in the train data may be its labels"):
        oodbench.fit("mahalanobis", small_net(), [{"image": rows, "kind": labels}])
    with pytest.raises(oodbench.InputError, match="a label is 3, and the model's logits are 0 to 2"):
        oodbench.fit("temperature_msp", small_net(), (rows, labels + 1), holdout=0.5)
    with pytest.raises(oodbench.InputError, match="input.sise: unknown key"):
        oodbench.fit("knn", small_net(), "folder", input={"sise": 3})
