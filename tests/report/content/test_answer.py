"""The answer in plain words."""

import oodbench
from oodbench.report.content.answer import answer
from oodbench.report.content.run_results import RunResults
from tests.report.support import ROOT


def test_the_answer_names_rivals_and_what_is_lacking():
    run = oodbench.load_run(ROOT / "leaderboards/visa_fryum")
    results = RunResults(run.record, run.results)
    reasons, others = answer(results).reasons, results.ranked[1:]
    assert [name for name in others if name in reasons["How sure"]] == list(filter(results.tied, others)) != []
    assert "good ones first" in reasons["To be surer"] and "several seeds" in reasons["To be surer"]
