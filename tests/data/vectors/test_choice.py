"""Which columns become features, and which are standardised."""

import numpy as np
import pytest

import oodbench
from tests.data.vectors.support import COLUMNS, ROWS, loaded, measurements, protocol_of, write


def test_labels_ids_and_text_are_no_features_and_the_note_says_so():
    write(ID=[f"{row:04}" for row in range(ROWS)], Label=[1, 2] * 20, remark="fine, thanks", day="14.03.2026")
    params, data = loaded(protocol_of("train.csv"))
    assert params["features"] == COLUMNS
    assert data.notes == ["The features are 'pressure', 'gap', 'count', standardised. Left out: 'remark', 'day'."]
    assert (data.folds[0].train.ids[7], data.folds[0].classes) == ("train.csv/0007", ("1", "2"))


def test_numbers_with_a_unit_are_not_taken_for_text():
    write(load=["12%", "13%"] * 20)
    with pytest.raises(oodbench.InputError, match="in row 2, 'load' has '12%'"):
        loaded(protocol_of("train.csv"))


@pytest.mark.parametrize("key", ["features", "logits", "label", "id", "ignore", "keep"])
def test_a_misspelt_column(key):
    write(quality=[1, 2] * 20)
    with pytest.raises(oodbench.InputError, match=f"input.params.{key}: .* no column 'qualty'. Did you mean 'quality'"):
        loaded(protocol_of("train.csv", **{key: "qualty"}))


def test_columns_are_matched_by_name_across_files_and_formats():
    write()
    expected = loaded(protocol_of("train.csv"))[1].folds[0].tests["odd"].samples.read()
    measurements(ROWS, 2)[COLUMNS[::-1]].rename(columns=str.title).assign(severity=3).to_parquet("odd.parquet")
    _, data = loaded(protocol_of("train.csv", odd="odd.parquet"))
    assert np.array_equal(data.folds[0].tests["odd"].samples.read(), expected)


def test_logits_in_columns_are_in_the_order_of_their_numbers():
    write(logit_10=[1.0, 2.0] * 20, logit_2=[3.0, 1.0] * 20)
    params, _ = loaded(protocol_of("train.csv"))
    assert (params["features"], params["logits"], params["standardise"]) == (COLUMNS, ["logit_2", "logit_10"], False)


def test_an_array_is_standardised_only_if_its_columns_have_unlike_scales():
    for seed, name in enumerate(["train", "test", "odd"]):
        np.save(f"{name}-table.npy", measurements(ROWS, seed).to_numpy())
        rectified = (np.random.default_rng(seed).normal(size=(ROWS, 8)) - [0, 0, 0, 0, -3, -3, 1, 9]).clip(min=0)
        np.save(f"{name}-embedding.npy", rectified)
    assert loaded(protocol_of("train-table.npy"))[0]["standardise"]
    assert not loaded(protocol_of("train-embedding.npy"))[0]["standardise"]


def test_a_backbone_of_the_user_s_gets_the_values_as_they_are():
    write()
    own = {"mine": {"use": "my_mlp"}}
    with pytest.raises(oodbench.InputError, match="`standardise` need `use: stored`"):
        loaded(protocol_of("train.csv", standardise=True) | {"backbones": own})
    params, data = loaded(protocol_of("train.csv") | {"backbones": own | {"columns": {"use": "stored"}}})
    assert params["standardise"]
    assert np.array_equal(data.folds[0].train.read(), measurements(ROWS, 0).to_numpy(np.float32))
