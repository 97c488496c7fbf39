from pathlib import Path

import numpy as np

import oodbench


def test_it_is_computed_again_only_for_other_inputs():
    calls = []

    def compute():
        calls.append(1)
        return np.array([7])

    file = Path("weights")
    counts = []
    for content, word in [("a", "cat"), ("a", "cat"), ("b", "cat"), ("b", "dog"), ("a", "cat")]:
        file.write_text(content)
        assert oodbench.cached_array(oodbench.Backbone(), "a seven", [file, word], compute).tolist() == [7]
        counts.append(len(calls))
    assert counts == [1, 1, 2, 3, 3]
