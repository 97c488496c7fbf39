"""`--only` keeps the other finished rows, or says why it cannot."""


def test_a_row_that_only_cannot_keep_is_named(run, toy, capsys):
    run("msp", "knn")
    run("msp", {"use": "knn", "params": {"k": 3}}, only="msp", quiet=False)
    assert "knn is left off the leaderboard" in capsys.readouterr().err
