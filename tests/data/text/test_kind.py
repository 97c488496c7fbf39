from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import oodbench
from oodbench.data.text.kind import Text
from oodbench_backbones.sentences import sentences_in


@given(st.text("aZ 0\n\x01\x7fÿ東🙂", max_size=8).filter(str.strip))
def test_a_backbone_gets_the_sentence_back(sentence):
    kind = Text(max_bytes=32)
    stored = torch.from_numpy(np.array([kind.decode(sentence, None)]))
    assert sentences_in(kind.batch(stored, (1, 32))) == [sentence.strip()]


def test_an_empty_text_one_past_the_limit_and_a_misspelt_column_are_named():
    Path("train.csv").write_text(f"text,intent\nshort,a\n{'é' * 2049},b\n", "utf-8")
    Path("test.txt").write_text("one\ntwo")
    Path("odd.txt").write_text("three")
    data = {"train": {"path": "train.csv"}, "test": {"path": "test.txt"}, "ood": {"odd": {"path": "odd.txt"}}}
    protocol = {"version": 1, "name": "t", "input": {"kind": "text"}, "data": data | {"holdout": 0}}
    with pytest.raises(
        oodbench.InputError, match="train.csv/row 3 cannot be read: it has 4,098 bytes.*max_bytes is 4,096"
    ):
        oodbench.run(protocol, detectors=[Length()], quiet=True)
    protocol["input"]["params"] = {"max_bytes": 5000, "label": "intnet"}
    with pytest.raises(oodbench.InputError, match="input.params.label: .*no labels in a column 'intnet'"):
        oodbench.run(protocol, detectors=[Length()], quiet=True)
    Path("train.csv").write_text("text,intent\nshort,a\n\n ,b\n")
    protocol["input"]["params"] = {"label": "intent"}
    with pytest.raises(oodbench.InputError, match="train.csv/row 4 cannot be read: the sentence is empty"):
        oodbench.run(protocol, detectors=[Length()], quiet=True)


class Length(oodbench.Detector):
    needs = {"inputs"}

    def score(self, batch):
        return (batch.inputs > 0).sum((1, 2)).float()
