"""The small pictures that a run stores."""

import numpy as np

from oodbench.run_directory import thumbnails
from tests.report.support import decoded


def test_a_defect_of_one_pixel_keeps_its_outline():
    mask = np.zeros((2000, 3000), bool)
    mask[1000, 1500] = True
    assert np.argwhere(decoded(thumbnails.outline(mask, 300), "RGBA")[..., 3]).mean(axis=0).tolist() == [100, 150]
