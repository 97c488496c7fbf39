from contextlib import closing

from oodbench import progress
from oodbench.runs.executors.relay import Receiver, Sender


def test_a_workers_messages_and_bars_are_shown_here(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("oodbench.runs.executors.relay._SECONDS", -1)
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", -1)
    file = tmp_path / "news"
    with progress.shown(), closing(Receiver(file)) as receiver:
        with progress.shown_on(Sender(file)), progress.task("training", 10, 2) as advance:
            progress.say("Prüfung\n[1]")
            advance(3)
        with file.open("ab") as torn:
            torn.write(b'["say", "la')
        receiver.show_news()
        with file.open("ab") as torn:
            torn.write(b'te"]\n')
        receiver.show_news()
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(",")[0] for line in lines] == ["Prüfung", "[1]", "  training: 5 of 10", "late"]
