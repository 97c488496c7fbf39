"""`init` asks about every label that could mean either good or bad."""

from pathlib import Path

import pytest

from tests.data.labels.support import counts, fill
from tests.draft.support import folders


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["0", "1"], "Say so with --good"),
        (["line_a", "line_b"], "Say so with --good"),
        (["bad"], "Say so with --good"),
        (["good", "good_old", "bad"], "Does 'good_old' mean good or bad"),
        (["good", "good(rework)", "bad"], "Does 'good(rework)' mean good or bad"),
        (["good", "\x1b[32mgood\x1b[0m", "bad"], "mean good or bad"),
        (["good", "pas\u200bsed", "bad"], "mean good or bad"),
        (["good", "passed2", "bad"], "Does 'passed2' mean good or bad"),
        (["good", "no defect, old", "bad"], "Does 'no_defect,_old' mean good or bad"),
        (["good", "unsorted"], "Does 'unsorted' mean good or bad"),
        (["good", "."], "both in it and in subfolders"),
    ],
)
def test_it_does_not_guess(cli, names, message):
    folders(**dict.fromkeys(names, 4))
    code, _, error = cli("init", "parts")
    assert (code, message in error, Path("parts.yaml").exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["golden_samples", "to_check", "tuesday", "no_scratch", "cracks_to_review"])
@pytest.mark.parametrize("options", [(), ("--good", "good")])
def test_an_unknown_subfolder_is_asked_about(cli, name, options):
    fill("good", "Scratches", name)
    code, _, error = cli("init", "parts", *options)
    assert (code, f"Does '{name}' mean good or bad?" in error) == (2, True)
    assert cli("init", "parts", "--unlabelled", name)[0] == 0
    assert counts() == [6, 6]


def test_repeated_options_add_up(cli):
    fill("day", "night", "dusk", "a", "b", "x", "y")
    options = ["--good", "day,dusk", "--good", "night", "--bad", "a", "--bad", "b"]
    assert cli("init", "parts", *options, "--unlabelled", "x", "--unlabelled", "y")[0] == 0
    assert counts() == [18, 12]
