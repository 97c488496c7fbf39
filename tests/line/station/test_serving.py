"""What `oodbench serve` refuses at its start."""

from pathlib import Path

from filelock import FileLock

from tests.support.line import PLUGIN_OPTION


def test_options_that_do_not_go_together_are_refused(bundle, cli):
    Path("in").mkdir()
    refusals = {
        "is missing": ["--watch", "nowhere"],
        "would judge them again": ["--watch", "."],
        "also an input": ["--watch", "in", "--out", "b.ood"],
        "are for --watch": ["--out", "line.csv"],
        "--shifts takes": ["--shifts", "early"],
        "Another watcher": ["--watch", "in"],  # which is found once the server runs, and ends that too
    }
    with FileLock(".line.csv.lock"):
        for message, options in refusals.items():
            status, _, error = cli("serve", "b.ood", "--port", 0, *options, *PLUGIN_OPTION)
            assert (status, message in error) == (2, True), error
