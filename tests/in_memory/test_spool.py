"""What `fit` keeps on disk, and for how long."""

import gc
import tempfile

import torch

import oodbench
from tests.support.classifier import images_of


def test_no_file_stays(model, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    data, queries = images_of("train"), images_of("odd")[0]
    held, streamed = oodbench.fit("knn", model, data), oodbench.fit("knn", model, data, memory_gb=0)
    gc.collect()
    assert len(list(scratch.glob("oodbench-*"))) == 1
    torch.testing.assert_close(streamed(queries), held(queries))
    del streamed
    gc.collect()
    assert not list(scratch.glob("oodbench-*"))
    assert not (tmp_path / "cache").exists()
