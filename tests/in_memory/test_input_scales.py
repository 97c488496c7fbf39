"""A fitted detector refuses images on another scale than its training's, and never an outlier."""

import pytest
import torch
from torch import nn

import oodbench

BYTES = torch.randint(0, 256, (12, 3, 16, 16), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
TRANSFORMS = {
    "pixels": lambda images: images / 255,
    "bytes": lambda images: images.float(),
    "normalised": lambda images: (images / 255 - 0.485) / 0.229,
    "symmetric": lambda images: images / 127.5 - 1,
}


def fitted_on(images):
    return oodbench.fit("knn", oodbench.ModuleBackbone(module=nn.Flatten(), head=False), images, k=1)


@pytest.mark.parametrize(
    ("training", "scoring"),
    [("normalised", "pixels"), ("symmetric", "bytes"), ("pixels", "bytes"), ("pixels", "normalised")],
)
def test_floats_on_another_scale(training, scoring):
    with pytest.raises(oodbench.InputError, match="same transform"):
        fitted_on(TRANSFORMS[training](BYTES))(TRANSFORMS[scoring](BYTES))


def test_uint8_goes_only_with_pixels():
    fitted = fitted_on(BYTES / 255)
    torch.testing.assert_close(fitted(255 - BYTES), fitted((255 - BYTES) / 255))
    for name in ("normalised", "symmetric", "bytes"):
        with pytest.raises(oodbench.InputError, match="uint8"):
            fitted_on(TRANSFORMS[name](BYTES))(BYTES.numpy())


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("training", [BYTES, BYTES // 2 + 128, BYTES // 8], ids=["usual", "bright", "dark"])
def test_outliers_are_scored(name, training):
    transform = TRANSFORMS[name]
    fitted = fitted_on(transform(training))
    pictures = [255 - BYTES, BYTES // 2 + 128, BYTES // 8, BYTES * 0, BYTES * 0 + 255, BYTES // 8 * 8]
    noise = torch.randn(BYTES.shape, generator=torch.Generator().manual_seed(1))
    for outliers in (*map(transform, pictures), noise, 100 * noise, noise.sigmoid(), transform(BYTES) / 3):
        assert fitted(outliers).isfinite().all()
