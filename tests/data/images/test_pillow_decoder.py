"""With `decoder: pillow`, as in OpenOOD's protocols, an image has the pixels that OpenOOD's loader gives it."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFile
from torchvision import transforms

import oodbench
from oodbench.data.images.preprocess import prepare
from oodbench.protocol.schema import Input
from oodbench.registry import Registry
from oodbench.runs.request import Request
from tests.conftest import prepared

PIXELS = np.random.default_rng(0).integers(0, 256, (60, 90, 4), dtype=np.uint8)
PICTURE = Image.fromarray(PIXELS[..., :3])
TURNED = Image.Exif()
TURNED[274] = 6


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


FILES = {
    "turned": encoded(PICTURE, "JPEG", exif=TURNED),
    "truncated": encoded(PICTURE, "JPEG")[:2000],
    "truncated progressive": encoded(PICTURE, "JPEG", progressive=True)[:2000],
    "CMYK": encoded(PICTURE.convert("CMYK"), "JPEG"),
    "transparent": encoded(Image.fromarray(PIXELS), "PNG"),
    "one transparent colour": encoded(PICTURE.quantize(4), "PNG", transparency=1),
    "animation": encoded(PICTURE, "GIF", save_all=True, append_images=[PICTURE.rotate(180)]),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("protocol", ["cifar10", "imagenet200"])
def test_the_pixels_are_openoods(name, protocol, monkeypatch):
    spec = Request(f"openood_{protocol}", None).load(Registry()).protocol.input
    ours = prepare(FILES[name], spec)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    image = Image.open(io.BytesIO(FILES[name])).convert("RGB")
    theirs = transforms.CenterCrop(spec.size)(transforms.Resize(spec.resize_to or spec.size)(image))
    assert (ours == np.asarray(theirs).transpose(2, 0, 1)).all()


def test_a_truncated_file_is_still_refused_by_default():
    prepare(FILES["truncated"], Input(decoder="pillow"))
    with pytest.raises(OSError, match="truncated"):
        prepare(FILES["truncated"], Input())


def test_it_is_refused_for_a_table_and_beside_a_scale(toy, rows):
    with pytest.raises(oodbench.InputError, match="not for a table"):
        prepared(toy, **{"input.decoder": "pillow"})
    with pytest.raises(ValueError, match="8-bit"):
        Input(decoder="pillow", bits=12)
