"""The defaults that a table of parts changes."""

from oodbench.protocol.loading import load
from tests.data.labels.support import written


def test_parts_are_not_cropped_unless_the_protocol_says_so():
    inputs = [{}, {"size": 64}, {"resize": "crop"}, {"resize_to": 40}]
    resizes = [load(written() | {"input": keys}, {}).protocol.input.resize for keys in inputs]
    assert resizes == ["stretch", "stretch", "crop", "crop"]
