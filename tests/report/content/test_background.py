"""The leaderboard's last sections."""

import oodbench
from oodbench.report.content.leaderboard import leaderboard
from oodbench.report.content.run_results import RunResults
from oodbench.report.writers import markdown
from tests.report.support import ROOT


def test_the_footer_says_which_rows_have_other_seeds():
    run = oodbench.load_run(ROOT / "leaderboards/cifar10_airplane")
    assert "; seed 42 (seeds 42, 123, 456 for feature_cdm);" in markdown.write(
        leaderboard(RunResults(run.record, run.results))
    )
