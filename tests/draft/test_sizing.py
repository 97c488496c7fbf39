"""The size and the tiles that `init` chooses."""

import pytest

from tests.draft.support import drafted, photographs


@pytest.mark.parametrize(
    ("height", "width", "defect", "minutes", "size", "tile"),
    [
        (1000, 1500, 40, 999, (336, 504), None),
        (1000, 1500, 7, 999, (1000, 1500), 448),
        (1000, 1500, 7, 0.01, (182, 280), None),
        (200, 300, 40, 999, (200, 300), None),
        (1500, 3000, None, 999, (504, 994), 448),
    ],
)
def test_the_size_follows_the_images_their_defects_and_the_time(cli, height, width, defect, minutes, size, tile):
    photographs(height, width, defect)
    protocol, printed = drafted(cli, "parts", "--minutes", minutes)
    assert (protocol.input.size, protocol.input.tile) == (size, tile)
    assert f"scored at {size[1]}×{size[0]}" in printed
    assert ("It may be missed" in printed) == (minutes < 1)
    assert ("One under 21 px across may be lost" in printed) == (defect is None)  # 7 px at a third of the size
    assert {"patch_gaussian", "anomaly_dino", "patchcore", "padim", "knn"} <= {e.title for e in protocol.detectors}
