"""What the answer, the footer and the published figures say of the committed leaderboards."""

import yaml

import oodbench
from oodbench.report.content.answer import answer
from oodbench.report.content.leaderboard import leaderboard
from oodbench.report.content.run_results import RunResults
from oodbench.report.writers import markdown
from tests.report.support import ROOT


def test_the_answer_names_rivals_and_what_is_lacking():
    run = oodbench.load_run(ROOT / "leaderboards/visa_fryum")
    board = RunResults(run.record, run.results)
    reasons, others = answer(board).reasons, board.ranked[1:]
    assert [name for name in others if name in reasons["How sure"]] == list(filter(board.tied, others)) != []
    assert "good ones first" in reasons["To be surer"] and "several seeds" in reasons["To be surer"]


def test_the_footer_says_which_rows_have_other_seeds():
    run = oodbench.load_run(ROOT / "leaderboards/cifar10_airplane")
    assert "; seed 42 (seeds 42, 123, 456 for feature_cdm);" in markdown.write(
        leaderboard(RunResults(run.record, run.results))
    )


def test_the_thesis_figures_stand_beside_its_own_method_alone():
    published = yaml.safe_load((ROOT / "protocols/cifar10_airplane.yaml").read_text("utf-8"))["published"]
    assert {entry["detector"] for entry in published if "detector" in entry} == {"cdm"}
