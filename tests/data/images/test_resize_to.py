"""`resize_to`: a resize before the centre crop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from oodbench.data.images import preprocess
from oodbench.data.images.framing import Frame
from oodbench.protocol.schema import Input


@given(st.integers(9, 90), st.integers(9, 90), st.integers(14, 24))
def test_resize_to_is_torchvisions_resize_and_crop(height, width, short):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))
    expected = transforms.CenterCrop(14)(transforms.Resize(short)(image))
    assert np.array_equal(preprocess.prepare(image, Input(size=14, resize_to=short)).transpose(1, 2, 0), expected)


def test_heat_lands_on_what_the_crop_kept():
    assert Frame.of((1024, 512), Input(size=224, resize_to=256)).box == (288, 32, 736, 480)
    with pytest.raises(ValueError, match="at least 224"):
        Input(size=224, resize_to=200)
