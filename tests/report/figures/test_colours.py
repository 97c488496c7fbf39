"""The colours of the rows."""

import itertools

import numpy as np
import pytest
from matplotlib.colors import TABLEAU_COLORS, to_rgb

from oodbench.report.figures.colours import PALETTE


@pytest.mark.parametrize("plane", [[0.11238, 0.88762, 0.00401], [0.29275, 0.70725, -0.02234]], ids=["protan", "deutan"])
def test_the_colours_differ_without_red_or_green_cones(plane):
    """The simulation is Viénot, Brettel and Mollon's, and the distance is CIE76's, in which 2.3 is just noticeable."""
    red, green, blue = plane
    simulate = np.array([[red, green, 0], [red, green, 0], [blue, -blue, 1]])
    to_xyz = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])  # white is 1

    def distance(*pair):
        x, y, z = np.cbrt(to_xyz @ (simulate @ np.array(list(map(to_rgb, pair))).T ** 2.2).clip(0, 1))
        return np.linalg.norm(np.diff([116 * y, 500 * (x - y), 200 * (y - z)]))

    assert min(itertools.starmap(distance, itertools.combinations(PALETTE, 2))) > 15
    assert min(itertools.starmap(distance, itertools.combinations(TABLEAU_COLORS, 2))) < 15  # matplotlib's own fail
