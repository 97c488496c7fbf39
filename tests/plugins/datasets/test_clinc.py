import dataclasses
import hashlib
import json
from pathlib import Path

import pytest

import oodbench
from oodbench.data.sources.finding import Sources
from oodbench.protocol.schema import Source
from oodbench_datasets.clinc import CLINC150

pytest_plugins = ["tests.support.loopback"]

CONTENT = json.dumps({"test": [["hi", "greeting"], ["pay it", "bill"]], "oos_test": [["why", "oos"]]}).encode()


def test_one_verified_download_serves_every_split(host):
    host.files["/data_full.json"] = CONTENT
    served = dataclasses.replace(CLINC150, url=f"{host.url}/data_full.json")

    def get(dataset, split):
        return Sources(Path("data"), False, {"clinc150": lambda: dataset}, {}).download(
            Source(dataset="clinc150", split=split)
        )

    with pytest.raises(oodbench.InputError, match="its sha256 is .*github.com/clinc/oos-eval"):
        get(served, "test")
    served = dataclasses.replace(served, sha256=hashlib.sha256(CONTENT).hexdigest())
    records = get(served, "test")
    assert (records.items, records.labels, records.classes) == (["hi", "pay it"], [1, 0], ["bill", "greeting"])
    assert get(served, "oos_test").items == ["why"]
    assert len(host.requests) == 2
