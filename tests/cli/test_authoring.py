"""What a plugin's author meets: the scaffold, the listing and the schema."""

from pathlib import Path

import pytest

from tests.cli.support import ROOT


def test_the_example_is_what_the_scaffold_writes(cli, monkeypatch):
    monkeypatch.setattr("oodbench.registry.entry_points", lambda group: [])
    monkeypatch.setattr("oodbench.scaffold.new_plugin.find_spec", lambda name: None)
    assert cli("new-plugin", "example")[0] == 0
    files = [file for file in Path("example").rglob("*") if file.is_file()]
    assert len(files) == 6
    assert all(file.read_text() == (ROOT / "plugins" / file).read_text() for file in files)


@pytest.mark.parametrize(("name", "message"), [("knn", "is taken"), ("2nd", "cannot name"), ("../x", "cannot name")])
def test_names_that_will_not_do(cli, name, message):
    assert message in cli("new-plugin", name)[2]
