"""Which of a column, a pattern and the marks decides the part of an image."""

import pytest

from oodbench.data.parts.part_names import UnmatchedFile, name_parts

FILES = ["a/G-001_view1.png", "a/G-001_view2.png", "a/G1_view1.png", "a/G-002_view1.png"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"typed": ["x-1", "y", "X1", "y"], "pattern": "G", "marks": []}, [0, 1, 0, 1]),
        ({"pattern": r"(G)(.*)_", "marks": []}, [0, 0, 0, 1]),
        ({"pattern": r"view\d"}, [0, 1, 0, 0]),
        ({"marks": ["G.*_"]}, [0, 1, 0, 0]),
        ({"marks": []}, [0, 1, 2, 3]),
        ({}, [0, 0, 0, 1]),
    ],
)
def test_the_first_that_is_given_decides(given, expected):
    names = name_parts(FILES, **given)
    distinct = list(dict.fromkeys(names))
    assert [distinct.index(name) for name in names] == expected


def test_a_pattern_must_match_every_file():
    with pytest.raises(UnmatchedFile, match="does not match the group_pattern 'G-'") as refusal:
        name_parts(FILES, pattern="G-")
    assert refusal.value.index == 2
