"""Masks that lie beside their images."""

from pathlib import Path

from oodbench.data.labels.mask_files import masks_beside
from tests.data.labels.support import write


def test_a_mask_has_an_ending_or_another_format_and_no_texture():
    write({"a{n}.jpg": "bad", "a{n}.png": "mask", "a{n}_GT.png": "mask", "b{n}.jpg": "good", "b{n}.png": "good"})
    write({"alone{n}_mask.png": "mask"})
    found = masks_beside(sorted(Path("set").glob("*0*")))
    assert {mask.name: image.name for mask, image in found.items()} == {"a0.png": "a0.jpg", "a0_GT.png": "a0.jpg"}
