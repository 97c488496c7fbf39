"""The size and the tiles that `init` chooses."""

from pathlib import Path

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
    photographs(height, width)
    stated = ("--smallest-defect", defect) if defect else ()
    protocol, printed = drafted(cli, "parts", "--minutes", minutes, *stated)
    assert (protocol.input.size, protocol.input.tile) == (size, tile)
    assert f"scored at {size[1]}×{size[0]}" in printed
    assert ("It may be missed" in printed) == (minutes < 1)
    assert ("One under 21 px across may be lost" in printed) == (defect is None)  # 7 px at a third of the size
    rows = {entry.title for entry in protocol.detectors}
    assert ({"patch_gaussian", "anomaly_dino", "patchcore", "padim", "knn"} <= rows) == (minutes > 1)


@pytest.mark.parametrize(
    ("column", "untested", "size", "said"),
    [
        ("split", None, (336, 504), "No masks outside the test set"),
        ("split", 1, (350, 532), "The smallest defect is about 14 px across"),
        ("unused", 1, (336, 504), "No masks outside the test set"),
    ],
)
def test_only_masks_that_no_test_uses_size_the_input(cli, column, untested, size, said):
    photographs(700, 1050, defect=7)  # the masks' sides are 7, 14, 21 and 28
    rows = [f"{side}/good/{number}.png,good,,{side}" for side in ("train", "test") for number in range(4)]
    for number in range(4):
        side = "train" if number == untested else "test"
        rows.append(f"test/dent/{number}.png,bad,ground_truth/dent/{number}_mask.png,{side}")
    Path("parts/labels.csv").write_text("\n".join([f"file,label,mask,{column}", *rows]))
    protocol, printed = drafted(cli, "parts", "--minutes", 999)
    assert (protocol.input.size, said in printed) == (size, True)
