"""run.json as a typed record."""

import json
import math
import shutil
from pathlib import Path

import pytest

from oodbench.errors import InputError
from oodbench.run_directory.store import RunStore

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored/run-v1"


@pytest.mark.parametrize("file", [STORED / "run.json", *sorted(ROOT.glob("leaderboards/*/run.json"))])
def test_a_stored_run_is_written_back_byte_for_byte(file):
    RunStore(Path("copy")).write_record(RunStore(file.parent).read_run())
    assert Path("copy/run.json").read_text("utf-8") == file.read_text("utf-8")


def test_unknown_keys_and_infinite_parameters_are_kept():
    plain, store = RunStore(STORED).read_record(), RunStore(Path("copy"))
    plain["later"] = {"a": [1]}
    plain["rows"][0]["params"] = {"p": math.inf}
    plain["rows"][0]["cells"][0]["watts"] = 70
    store.write_record(plain)
    store.write_record(store.read_run())
    assert store.read_record() == plain


def test_a_record_reads_as_the_dictionary_in_its_file():
    record, plain = RunStore(STORED).read_run(), json.loads((STORED / "run.json").read_bytes())
    assert (dict(record), len(record)) == (plain, len(plain))
    assert record.rows[0]["cells"] == plain["rows"][0]["cells"]
    assert (record.merged, "merged" in record, record.get("merged")) == ([], False, None)


def test_a_damaged_field_is_named():
    store = RunStore(Path(shutil.copytree(STORED, "copy")))
    plain = store.read_record()
    plain["rows"][0]["cells"][0]["seed"] = "first"
    store.write_record(plain)
    with pytest.raises(InputError, match=r"run.json is damaged \(rows.0.cells.0.seed: .*integer"):
        store.read_run()
