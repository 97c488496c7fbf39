"""The heads of the multi-head model."""

import pytest

import oodbench
from oodbench_cdm.multihead import MultiheadCdm


@pytest.mark.parametrize(
    ("columns", "heads"),
    [({}, []), ({"features": ("a",), "boxed": True}, ["feature", "box"]), ({"templates": ("a",)}, ["template"])],
)
def test_the_heads_follow_the_columns(columns, heads):
    detector = MultiheadCdm(widths=(8,), groups=4)
    vars(detector)["context"] = oodbench.Context((1, 8, 8), ("all",), 0, "cpu", None, **columns)
    assert list(detector.build(2).heads) == heads
