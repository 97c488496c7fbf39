"""Boxes around the hot areas of a heat map."""

import numpy as np
from scipy import ndimage

Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels

MOST_BOXES = 20
FAINT = 0.75  # a map that hardly passes the good images' peak is cut this far up from their usual level


def defect_boxes(heat: np.ndarray, usual: float, peak: float) -> list[Box]:
    """Returns a box for each connected area above `peak`, the hottest first. The hottest pixel is always in one.

    `usual` is a good image's typical pixel, and `peak` the value that good images seldom pass.
    """
    hottest = heat.max()
    level = min(peak, usual + FAINT * (hottest - usual), hottest)
    areas, _ = ndimage.label(heat >= level, structure=np.ones((3, 3)))
    found = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(areas), 1):
        highest = heat[rows, columns][areas[rows, columns] == number].max()
        found.append((highest, (int(columns.start), int(rows.start), int(columns.stop), int(rows.stop))))
    return [box for _, box in sorted(found, reverse=True)[:MOST_BOXES]]
