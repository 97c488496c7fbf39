"""The JSON Schema for editors."""

import json

import jsonschema
from oodbench_protocols import oodbench_protocols

from oodbench.protocol import yamlfile
from oodbench.protocol.jsonschema import json_schema
from tests.cli.support import ROOT


def test_the_schema_is_current_and_fits_the_shipped_protocols():
    assert json.loads((ROOT / "docs/protocol.schema.json").read_bytes()) == json_schema()
    validator = jsonschema.Draft202012Validator(json_schema())
    for file in oodbench_protocols().values():
        validator.validate(yamlfile.read(file))
    assert not validator.is_valid({"data": {"holdot": 0.1}})
    assert not validator.is_valid({"profiles": {"paper": {"input": {"size": "large"}}}})
