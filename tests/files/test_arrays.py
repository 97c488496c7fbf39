"""Arrays in safetensors files."""

from pathlib import Path

import pytest
import torch

from oodbench.engine.state import read_tensors, write_tensors


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's list of mapped files")
def test_tensors_that_were_read_do_not_keep_their_file_mapped(tmp_path):
    write_tensors(file := tmp_path / "checkpoint.safetensors", {"weight": torch.arange(9000.0)}, {})
    tensors, _ = read_tensors(file)
    assert str(file) not in Path("/proc/self/maps").read_text()
    assert torch.equal(tensors["weight"], torch.arange(9000.0))
