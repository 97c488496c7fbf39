"""A half or damaged file is never taken for a whole one."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.files.atomic import atomic


def test_a_failed_write_leaves_the_old_file_and_no_other():
    Path("a.txt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(Path("a.txt")) as partial:
        partial.write_text("half")
        raise OSError("full")
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"a.txt": "old"}


def test_arrays_are_read_only_with_a_matching_checksum():
    file = Path("a.safetensors")
    write_arrays(file, {"a": np.arange(3)}, {"b": 1})
    arrays, info = read_arrays(file)
    assert (arrays["a"].tolist(), info) == ([0, 1, 2], {"b": 1})
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert read_arrays(file) is None
    save_file({"a": np.arange(3)}, file, {"info": "{}"})
    assert read_arrays(file) is None
