"""What a plugin's author meets: the scaffold, the listing and the schema."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from oodbench_protocols import oodbench_protocols

import oodbench
from oodbench.cli.catalogue import describe_detector, from_class
from oodbench.protocol import yamlfile
from oodbench.protocol.jsonschema import json_schema
from oodbench.registry import Registry
from tests.conftest import scores_of

ROOT = Path(__file__).parents[2]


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


def test_the_listing_reads_from_source_what_importing_gives():
    registry = Registry()
    for name in registry.offers["detectors"]:
        imported, listed = from_class(registry.load("detectors", name)), describe_detector(registry, name)
        assert [listed[key] for key in ("params", "citation")] == [imported[key] for key in ("params", "citation")]
        assert (set(listed["needs"]), set(listed["uses"])) == (set(imported["needs"]), set(imported["uses"]))
        assert listed["summary"]


def test_listing_imports_no_torch():
    code = (
        "import sys; from oodbench.cli import app; app(['list'], standalone_mode=False); print('torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.endswith("False\n")
    assert "Sun et al., Out-of-Distribution Detection with Deep Nearest Neighbors" in printed


def test_the_schema_is_current_and_fits_the_shipped_protocols():
    assert json.loads((ROOT / "docs/protocol.schema.json").read_bytes()) == json_schema()
    validator = jsonschema.Draft202012Validator(json_schema())
    for file in oodbench_protocols().values():
        validator.validate(yamlfile.read(file))
    assert not validator.is_valid({"data": {"holdot": 0.1}})
    assert not validator.is_valid({"profiles": {"paper": {"input": {"size": "large"}}}})


def test_the_adapter_gives_pytorch_oods_own_scores(run):
    twins = {"energy": "pytorch_ood_energybased", "maxlogit": "pytorch_ood_maxlogit", "knn": "pytorch_ood_knn"}
    result = run(*twins, *twins.values(), {"use": "pytorch_ood_knn", "name": "k9", "params": {"options": {"k": 9}}})
    for ours, theirs in twins.items():
        assert scores_of(result, theirs) == pytest.approx(scores_of(result, ours), abs=1e-4)
    assert (scores_of(result, "k9") > scores_of(result, "knn")).all()
    with pytest.raises(oodbench.InputError, match="KNN has no option 'kk'"):
        run({"use": "pytorch_ood_knn", "params": {"options": {"kk": 1}}})
