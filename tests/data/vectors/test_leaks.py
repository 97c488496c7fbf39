"""Columns that may be labels or ids become no features unasked."""

import numpy as np
import pandas as pd
import pytest

import oodbench
from tests.data.vectors.support import COLUMNS, ROWS, loaded, measurements, protocol_of, write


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
