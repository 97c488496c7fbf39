"""Which columns become features, and which are standardised."""

import numpy as np
import pandas as pd
import pytest

import oodbench
from tests.data.vectors.support import COLUMNS, loaded, measurements, protocol_of

ROWS = 40


def write(odd=None, **columns):
    """Adds the columns to all three files, or with other values to the outliers'."""
    for seed, name in enumerate(["train", "test", "odd"]):
        added = odd if name == "odd" and odd else columns
        measurements(ROWS, seed).assign(**added).to_csv(f"{name}.csv", index=False)


def test_labels_ids_and_text_are_no_features_and_the_note_says_so():
    write(ID=[f"{row:04}" for row in range(ROWS)], Label=[1, 2] * 20, remark="fine, thanks", day="14.03.2026")
    params, data = loaded(protocol_of("train.csv"))
    assert params["features"] == COLUMNS
    assert data.notes == ["The features are 'pressure', 'gap', 'count', standardised. Left out: 'remark', 'day'."]
    assert (data.folds[0].train.ids[7], data.folds[0].classes) == ("train.csv/0007", ("1", "2"))


@pytest.mark.parametrize(
    ("name", "values", "odd", "reason"),
    [
        ("target", [0, 1] * 20, None, "is named like a label"),
        ("is_outlier", False, True, "is named like a label"),
        ("y", [0, 1] * 20, None, "is named like a label"),
        ("part_id", [4, 9] * 20, None, "is named like a label or an id"),
        ("taken", np.arange(ROWS) * 0.5, None, "rises from each row to the next"),
        ("passenger", np.random.default_rng(0).permutation(ROWS), None, "numbers the rows"),
        ("fehler", 0, [1, 2] * 20, "has whole numbers here, and only others in odd.csv"),
        ("sorte", [1, 2] * 20, [3, 4] * 20, "has whole numbers here, and only others in odd.csv"),
    ],
)
def test_a_column_that_may_give_the_answer_away_must_be_settled(name, values, odd, reason):
    write(odd and {name: odd}, **{name: values})
    with pytest.raises(oodbench.InputError, match=rf"'{name}' {reason}.*`ignore: \[{name}\]`"):
        loaded(protocol_of("train.csv"))
    assert loaded(protocol_of("train.csv", ignore=name))[0]["features"] == COLUMNS
    assert loaded(protocol_of("train.csv", keep=[name]))[0]["features"] == [*COLUMNS, name]
    assert loaded(protocol_of("train.csv", features=["Gap", name]))[0]["features"] == ["gap", name]


def test_a_second_label_is_found_below_the_first_rows():
    states = ["ok"] * 1100 + ["leak", "jam"] * 15
    table = measurements(1130, 0).assign(state=states, gear=[1, 2] * 565, alarm=[0] * 1100 + [1] * 30)
    table.to_parquet("pumps.parquet")
    protocol = protocol_of("pumps.parquet", label="state")
    protocol["data"]["train"] |= {"classes": "ok", "slice": [0, 0.7]}
    protocol["data"]["test"] |= {"classes": "ok", "slice": [0.7, 1]}
    protocol["data"]["ood"]["odd"]["exclude"] = "ok"
    with pytest.raises(oodbench.InputError, match=r"'alarm' has numbers in the class 'ok' .*`ignore: \[alarm\]`"):
        loaded(protocol)
    protocol["input"]["params"]["ignore"] = "alarm"
    assert loaded(protocol)[0]["features"] == [*COLUMNS, "gear"]


def test_a_column_beside_an_embedding_does_not_join_it():
    for seed, name in enumerate(["train", "test", "odd"]):
        embedding = pd.DataFrame(np.random.default_rng(seed).normal(size=(ROWS, 64))).add_prefix("f")
        embedding.assign(digit=[3, 7] * 20).to_csv(f"{name}.csv", index=False)
    with pytest.raises(oodbench.InputError, match="'digit' stands beside 64 numbered columns"):
        loaded(protocol_of("train.csv"))
    params, _ = loaded(protocol_of("train.csv", label="digit"))
    assert (len(params["features"]), params["standardise"]) == (64, False)


def test_ordinary_columns_are_not_refused():
    write(x=[1, 2] * 20, y=[3, 5] * 20, citric_acid=0.3, corner=0, is_open=[True, False] * 20)
    params, data = loaded(protocol_of("train.csv"))
    assert params["features"] == [*COLUMNS, "x", "y", "citric_acid", "corner", "is_open"]
    assert data.folds[0].train.read()[:2, -1].tolist() == [1, 0]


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
