"""An image becomes an array of the input's size, as torchvision would make it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2

import oodbench
from oodbench.data.images import image_files, preprocess
from oodbench.data.images.preprocess import prepare
from oodbench.protocol.schema import Input
from tests.conftest import scores_of

GREY = np.random.default_rng(0).integers(0, 256, (16, 16), dtype=np.uint8)


@pytest.mark.parametrize("channels", [1, 3])
def test_one_picture_in_every_mode(tmp_path, channels):
    grey = Image.fromarray(GREY)
    deep = Image.fromarray(GREY.astype(np.uint16) * 257)
    forms = {"l.png": grey, "i.png": deep, "i.tiff": deep, "p.png": grey.convert("P"), "a.png": grey.convert("RGBA")}
    for name, image in forms.items():
        image.save(tmp_path / name)
    for item in [*(tmp_path / name for name in forms), GREY, GREY / 255, GREY[None], GREY.astype(int)]:
        assert (prepare(item, Input(size=16, channels=channels)) == GREY).all()


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "tagged.jpg", exif=exif)
    stored = np.asarray(Image.open(tmp_path / "tagged.jpg"))
    assert (prepare(tmp_path / "tagged.jpg", Input(size=16, channels=1))[0] == np.rot90(stored, -1)).all()


@given(st.integers(5, 70), st.integers(5, 70), st.integers(4, 33))
def test_resizing_is_torchvisions(height, width, size):
    image = Image.fromarray(np.random.default_rng(height).integers(0, 256, (height, width, 3), dtype=np.uint8))
    theirs = transforms.Compose([transforms.Resize(size), transforms.CenterCrop(size), transforms.PILToTensor()])
    assert (prepare(image, Input(size=size)) == theirs(image).numpy()).all()


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="must lie in 0 to 1"):
        prepare(GREY.astype(float), Input())
    Image.fromarray(GREY).save(tmp_path / "big.png")
    monkeypatch.setattr(image_files, "MAX_PIXELS", 255)
    with pytest.raises(ValueError, match="above the limit"):
        prepare(tmp_path / "big.png", Input())


@given(st.integers(8, 40), st.integers(8, 40), st.integers(4, 24), st.integers(4, 24))
def test_any_height_and_width(rows, columns, height, width):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (rows, columns, 3), dtype=np.uint8))
    stretched = preprocess.prepare(image, Input(size=(height, width), resize="stretch"))
    assert (stretched == v2.PILToTensor()(v2.Resize((height, width))(image)).numpy()).all()
    assert preprocess.prepare(image, Input(size=(height, width))).shape == (3, height, width)
    cropped = preprocess.prepare(image, Input(size=(min(height, rows), columns)))
    assert (cropped == v2.PILToTensor()(v2.CenterCrop((min(height, rows), columns))(image)).numpy()).all()


def test_a_wide_input_from_run_to_verdict(run, toy):
    toy["input"]["size"], toy["detectors"] = [8, 16], ["knn"]
    result = run()
    oodbench.export("out", "knn", "b.ood", quiet=True)
    verdicts = list(oodbench.load("b.ood").stream(np.load("odd.npz")["images"]))
    assert verdicts[0].pixels.shape == (1, 8, 16)
    assert [verdict.score for verdict in verdicts] == pytest.approx(scores_of(result, "knn", "odd"), abs=1e-4)


@pytest.mark.parametrize("size", [[8], [8, 8, 3], [8, 0], "wide"])
def test_a_size_that_is_none(run, size):
    with pytest.raises(oodbench.InputError, match="input.size: expected"):
        run("knn", overrides={"input.size": size})
