"""Names that are typed in several ways, and names that stand for no part."""

import pytest

from oodbench.data.parts.spelling import one_spelling, placeholder_notes


def test_one_part_typed_in_several_ways():
    assert len(set(one_spelling(["G-001", "g001", "G 001", "G_1", "G\u2013001"]))) == 1
    assert len(set(one_spelling(["2024-017", "2024017"]))) == 1
    assert len(set(one_spelling(["1-23", "12-3", "G10", "G100"]))) == 4


@pytest.mark.parametrize("name", ["None", "NA", "n/a", "null", "-", "#N/A"])
def test_no_name_is_no_part(name):
    (warning,) = placeholder_notes(["7", name, name, "Nathan", "nathan"])
    assert f"'{name}' looks like a missing part name. Its 2 rows" in warning
