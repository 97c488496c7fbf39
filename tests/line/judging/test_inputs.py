"""What is taken for a path, and what for a sample."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from oodbench.line.judging.inputs import Part, gather_parts
from oodbench.protocol.schema import Input


def gathered(given, kind):
    record = SimpleNamespace(input=Input(kind=kind, size=4), table=None, grey=False)
    return [(part.name, part.image) for part in gather_parts(given, record, (), None)]


def test_a_string_is_the_path_of_an_image():
    given = ["a.png", Part("b.png"), Part(b"bytes"), Part("d.png", name="SN4")]
    expected = [("a.png", Path("a.png")), ("b.png", Path("b.png")), ("2", b"bytes"), ("SN4", Path("d.png"))]
    assert gathered(given, "image") == expected


def test_a_string_is_a_sample_of_text():
    assert gathered("ACGT", "sequence") == [("0", "ACGT")]
    assert gathered(np.array(["ACGT", "TTTT"]), "sequence") == [("0", "ACGT"), ("1", "TTTT")]
    assert gathered([Part("ACGT", name="read 7")], "sequence") == [("read 7", "ACGT")]
