"""Names that stand for no part."""

import pytest

from oodbench.data.parts.spelling import placeholder_notes


@pytest.mark.parametrize("name", ["None", "NA", "n/a", "null", "-", "#N/A"])
def test_no_name_is_no_part(name):
    (warning,) = placeholder_notes(["7", name, name, "Nathan", "nathan"])
    assert f"'{name}' looks like a missing part name. Its 2 rows" in warning
