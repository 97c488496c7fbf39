"""What `import oodbench` offers: each name is documented, its example runs, and docs/api.md is current."""

import dataclasses
import doctest
import inspect
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import api_reference
import oodbench

ROOT = Path(__file__).parents[1]
NAMES = api_reference.public_names()


def test_dir_shows_the_public_names_and_no_others():
    assert set(dir(oodbench)) == {*oodbench.__all__, "__version__", "testing"}
    assert not {"runs", "engine", "import_module", "Any"} & set(dir(oodbench))


def test_importing_it_does_not_import_torch():
    code = "import sys, oodbench; dir(oodbench); oodbench.__version__; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_version(cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert oodbench.__version__ == version
    assert cli("--version")[:2] == (0, f"oodbench {version}\n")


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_has_the_arguments_the_result_and_an_example_that_runs(name):
    thing = api_reference.look_up(name)
    sections = api_reference.sections(thing)
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        assert {key.lstrip("*") for key in api_reference.described(sections["Args"])} == set(signature.parameters)
        assert signature.return_annotation in (None, "None") or {"Returns", "Yields"} & set(sections)
    elif dataclasses.is_dataclass(thing):
        own_fields = {key for key in inspect.get_annotations(thing) if not key.startswith("_")}
        assert own_fields <= set(api_reference.described(sections["Attributes"]))
    imported = {
        "oodbench": oodbench,
        "torch": torch,
        "np": np,
        "dataclass": dataclasses.dataclass,
        "__name__": __name__,
    }
    example = doctest.DocTestParser().get_doctest(sections["Example"], imported, name, None, None)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed


def test_the_reference_is_current():
    assert sorted(" ".join(api_reference.TOPICS.values()).split()) == sorted(NAMES)
    assert (ROOT / "docs/api.md").read_text("utf-8") == api_reference.page()
