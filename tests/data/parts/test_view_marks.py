"""Views and copies of one part are known by their files' names."""

import numpy as np
import pytest

from oodbench.data.parts.part_names import name_parts
from tests.data.parts.support import numbered


@pytest.mark.parametrize(
    ("pattern", "views"),
    [
        ("good/part{n:03}_view{view}.png", "123"),
        ("good/{n}_Cam{view}_raw.png", "12"),
        ("good/cam{view}_{n:04}.png", "12"),
        ("good/camera_{view}/{n}.png", "12"),
        ("{view}/SN{n}_{view}.png", ["top", "side"]),
        ("good/A{n:02}-{view}.png", "ab"),
        ("good/{n:03}{view}.png", "ab"),
        ("good/{n:04}_{view}.png", "012"),
        ("good/{n:04} ({view}).png", "12"),
        ("good/x{n}_{view}.png", ["north", "south"]),
        ("good/A{n:02}/IMG_{n}{view}.png", ["41", "52", "63"]),
        ("good/p{n}/view{view}.png", "12"),
        ("good/A{n:03}_view{view}_20260301-10{n:02}0{view}.png", "123"),
        ("good/20260301_10{n:02}0{view}_SN{n:04}_cam{view}.png", "12"),
        ("good/W{n:03}-{view}deg.png", ["0", "120", "240"]),
        ("good/T{n:03}_{view}ms.png", ["10", "20"]),
        ("good/part{n:03}_{view}.png", ["000", "120", "240"]),
        ("good/SN{n:05}_IMG_4{n:02}{view}.png", "12"),
        ("good/img_{n}{view}.png", ["", "_aug1", "_flip", "_flip_h", "_rot90", " - Copy"]),
        ("train/good/shot{n}_jpg.rf.{n}{view}.jpg", ["0a1f", "b2c3"]),
    ],
)
def test_views_are_known_by_their_names(pattern, views):
    parts = np.array(name_parts(numbered(pattern, 20, views))).reshape(20, len(views))
    assert (parts == parts[:, :1]).all()
    assert len(set(parts[:, 0])) == 20


@pytest.mark.parametrize(
    "files",
    [
        numbered("good/img_{n:03}.png", 60),
        numbered("good/img_{n}.png", 9),
        numbered("good/img ({n}).png", 60),
        numbered("{view}/cam_{n:02}.png", 30, ["good", "bad"]),
        numbered("{view}/line1_cam{n}.png", 30, ["good"]),
        numbered("{view}/{n}_top.png", 30, ["good", "bad"]),
        numbered("good/2024010{view}_{n:04}.png", 8, "1234567"),
        numbered("good/2024010{view}_{n}.png", 8, "1234567"),
        numbered("good/2024-01-01_12-0{view}-{n}0.png", 6, "1234567"),
        numbered("good/batch{view}/{n}.png", 8, "1234567"),
        numbered("good/{view}/{n}.png", 8, ["monday", "tuesday", "wednesday", "thursday", "friday"]),
        numbered("{n:03}_{view}.png", 30, ["good", "bad"]),
        numbered("good/{n:04x}.png", 200),
        numbered("good/part{view}_{n:04}.png", 40, "123456"),
        numbered("good/cam1_20260301-10{n:02}00.png", 40),
    ],
)
def test_running_numbers_are_no_views(files):
    assert len(set(name_parts(files))) == len(files)


def test_a_name_is_one_part_in_all_folders_unless_each_counts_anew():
    assert len(set(name_parts(numbered("{view}/p{n}_view1.png", 6, "ab") + numbered("a/p{n}_view2.png", 6)))) == 12
    assert len(set(name_parts(numbered("good/p{n}_view1.png", 6) + numbered("bad/p{n}_view2.png", 6)))) == 6
