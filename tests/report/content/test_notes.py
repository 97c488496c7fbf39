"""What a leaderboard says of a run that only tries the pipeline, and of rows without a threshold."""

import pandas as pd
import pytest

import oodbench
from oodbench.report.content import notes
from oodbench.report.content.answer import answer
from oodbench.report.content.run_results import RunResults
from tests.stats.support import STORED


@pytest.mark.parametrize(
    ("profile", "trial", "name"), [("tiny", True, "tiny profile"), (None, True, "trial"), ("smoke", False, None)]
)
def test_the_protocol_says_what_is_a_trial_and_no_profile_does_by_its_name(profile, trial, name):
    stored = oodbench.load_run(STORED / "run-v1")
    protocol = stored.record["protocol"] | {"trial": trial}
    run = RunResults(stored.record | {"profile": profile, "protocol": protocol}, stored.results)
    expected = [f"The {name} only shows that everything runs. Its figures mean little."] if trial else []
    assert list(notes.caveats(run)) == expected
    assert answer(run).verdict[0] == ("Take none yet: " if trial else "Take ")


@pytest.mark.parametrize(("has_rates", "opening"), [(True, "In some fits, no"), (False, "No")])
def test_a_row_with_a_threshold_in_some_folds_is_not_said_to_have_none(has_rates, opening):
    stored = oodbench.load_run(STORED / "run-v1")
    rows = [row | {"no_threshold": "too few."} for row in stored.record["rows"]]
    aurocs = stored.results.query("metric == 'auroc'")
    results = pd.concat([aurocs, aurocs.assign(metric="false_alarm_rate")]) if has_rates else aurocs
    run = RunResults(stored.record | {"rows": rows}, results)
    assert list(notes.missing_thresholds(run)) == [f"{opening} threshold is set: too few."]
    on_the_page = run.with_exported({row["name"]: {} for row in rows})  # the exported fit has a larger holdout
    assert list(notes.missing_thresholds(on_the_page)) == ["In some fits, no threshold is set: too few."]
