"""Shapes become masks of the upright image, whatever its size and orientation."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from oodbench import InputError
from tests.data.labels.annotations.support import BOX, labelme, mask_of, photo, read, shape


@pytest.mark.parametrize(
    ("shape_type", "points", "inside", "outside"),
    [
        ("circle", [[20, 10], [23, 14]], [(20, 10), (16, 10), (20, 14)], [(13, 10), (25, 15)]),
        ("line", [[5, 10], [35, 10]], [(6, 10), (34, 13)], [(20, 2), (38, 10)]),
        ("linestrip", [[2, 2], [38, 2], [38, 18]], [(20, 2), (38, 12)], [(22, 11)]),
        ("point", [[20, 10]], [(20, 10), (23, 10)], [(28, 10)]),
        ("polygon", [[5, 5], [30, 5], [20, 5.1]], [(20, 5)], [(20, 7)]),
        ("polygon", [[-5, -5], [10, -5], [10, 10], [-5, 10]], [(0, 0), (9, 9)], [(10, 10)]),
    ],
)
def test_each_kind_of_shape(shape_type, points, inside, outside):
    photo("a.png", "b.png")
    labelme("a.json", shape(shape_type=shape_type, points=points))
    mask = mask_of("a.png")
    assert all(mask[y, x] for x, y in inside)
    assert not any(mask[y, x] for x, y in outside)


def test_an_image_that_was_resized_since():
    photo("a.png", "b.png", size=(20, 10))
    labelme("a.json", shape())
    assert np.array_equal(mask_of("a.png"), BOX[::2, ::2])


def test_a_turned_image_may_be_annotated_upright_or_as_it_is_stored():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo("a.jpg", "b.jpg", exif=exif)
    upright = np.rot90(BOX, -1)
    labelme("a.json", shape())
    assert np.array_equal(mask_of("a.jpg"), upright)
    labelme("a.json", shape(points=[[10, 8], [16, 20]]), imageWidth=20, imageHeight=40)
    assert np.array_equal(mask_of("a.jpg"), upright)


def test_shapes_that_do_not_fit_are_refused():
    photo("a.png", "b.png")
    labelme("a.json", shape(), imageWidth=20, imageHeight=40)
    with pytest.raises(InputError, match="drawn on 20×40 pixels.*other proportions: 40×20"):
        read()
    labelme("a.json", shape(points=[[50, 4], [60, 10]]))
    with pytest.raises(InputError, match="its 'scratch' lies outside the image"):
        read()
