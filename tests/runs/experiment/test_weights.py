"""The files that a backbone's `weights` name."""

import hashlib
from pathlib import Path

import pytest

import oodbench
from oodbench.contract.backbone import SEED
from oodbench.runs.experiment import weights
from oodbench_backbones.small import SmallCnn


def test_each_seed_gets_its_own_file():
    for seed in (0, 2):
        Path(f"w{seed}.pt").touch()
    backbone = SmallCnn(weights=Path(f"w{SEED}.pt"))
    assert weights.for_seed(backbone, 2).weights == Path("w2.pt")
    assert [one.weights.name for one in weights.for_every_seed(backbone)] == ["w0.pt", "w2.pt"]
    with pytest.raises(oodbench.InputError, match="no weights file w1.pt for seed 1"):
        weights.for_seed(backbone, 1)


def test_a_local_file_stands_in_for_the_download_if_it_has_the_checksum():
    backbone = SmallCnn(weights=Path("w.pt"), url="http://127.0.0.1/w.pt", sha256=hashlib.sha256(b"right").hexdigest())
    with pytest.raises(oodbench.InputError, match="downloads are off.*Save http://127.0.0.1/w.pt as w.pt"):
        weights.with_weights_on_disk(backbone, offline=True)
    Path("w.pt").write_bytes(b"wrong")
    with pytest.raises(oodbench.InputError, match="does not have the protocol's sha256"):
        weights.with_weights_on_disk(backbone, offline=True)
    Path("w.pt").write_bytes(b"right")
    assert weights.with_weights_on_disk(backbone, offline=True) == SmallCnn(weights=Path("w.pt"))
