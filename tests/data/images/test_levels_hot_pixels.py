import numpy as np
import pytest

from oodbench.data.images.levels import Span, Values, eight_bits
from oodbench.protocol.schema import Input


@pytest.mark.parametrize("bits", [10, 12])
def test_a_hot_pixel_does_not_hide_the_cameras_depth(bits):
    images = np.random.default_rng(0).integers(0, 2**bits, (3, 40, 40, 1), np.uint16)
    images[1, 5, 5] = 65535
    setting = Span.of((Values(image, 65535) for image in images), Input()).setting()
    assert setting == {"range": (0, 2**bits - 1)}
    assert len(np.unique(eight_bits(Values(images[1], 65535), Input(**setting)))) > 250


def test_a_bright_area_is_no_hot_pixel():
    image = np.random.default_rng(0).integers(0, 4096, (40, 40, 1), np.uint16)
    image[5:9, 5:9] = 60000
    assert Span.of([Values(image, 65535)], Input()).setting() == {}
