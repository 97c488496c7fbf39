"""Public data sets in their official files."""

import hashlib
import io
import tarfile

import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets

import oodbench
from oodbench.protocol.schema import Input
from oodbench_datasets import catalogue
from tests.data.sources.support import PICTURES, fetch, png


def test_official_svhn(tmp_path, monkeypatch):
    (folder := tmp_path / "data" / "svhn").mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3, 4), dtype=np.uint8)
    savemat(file := folder / "test_32x32.mat", {"X": pixels, "y": np.array([[10], [1], [2], [3]])})
    with pytest.raises(oodbench.InputError, match="damaged"):
        fetch(tmp_path, dataset="svhn", split="test")
    monkeypatch.setitem(datasets.SVHN.split_list, "test", ["", file.name, hashlib.md5(file.read_bytes()).hexdigest()])
    samples = fetch(tmp_path, Input(), dataset="svhn", split="test")
    assert (samples.read() == pixels.transpose(3, 2, 0, 1)).all()
    assert samples.labels.tolist() == [0, 1, 2, 3]


def test_an_official_archive_is_unpacked_into_the_cache(tmp_path):
    (folder := tmp_path / "data" / "dtd").mkdir(parents=True)
    with tarfile.open(folder / "dtd-r1.0.1.tar.gz", "w:gz") as archive:
        for name, content in {
            "labels/test1.txt": b"wavy/a.png\n",
            "images/wavy/a.png": png(PICTURES["images"][0]),
        }.items():
            (member := tarfile.TarInfo(f"dtd/{name}")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert (fetch(tmp_path, dataset="dtd", split="test").read() == PICTURES["images"][0]).all()
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("name", ["CIFAR10", "STL10", "DTD", "PLACES365"])
def test_torchvision_has_an_address_for_each_archive(name):
    dataset = getattr(catalogue, name)
    remotes = dataset.remotes(next(iter(dataset.sizes)))
    assert {remote.mirrors[0].rpartition("/")[2] for remote in remotes} == set(dataset.archives)
    assert {remote.path for remote in remotes} == set(dataset.archives)
