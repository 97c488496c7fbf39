"""What is missing is downloaded, unless downloads are off."""

import hashlib
from pathlib import Path

import pytest
import torch
from torchvision import datasets

import oodbench
from oodbench.data.sources.finding import MissingSource
from oodbench_backbones.small import SmallCnn
from tests.data.sources.support import fetch, write_idx

pytest_plugins = ["tests.support.loopback"]


def test_a_set_is_downloaded_whole_and_only_if_downloads_are_on(tmp_path, host, monkeypatch):
    write_idx(Path("idx"))
    files = {file.name: file.read_bytes() for file in Path("idx").iterdir()}
    host.files = {f"/{name}": content for name, content in files.items()}
    monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{host.url}/"])
    monkeypatch.setattr(datasets.MNIST, "resources", [(name, hashlib.md5(files[name]).hexdigest()) for name in files])
    with pytest.raises(MissingSource, match="--offline"):
        fetch(tmp_path, dataset="mnist", split="test")
    assert not host.requests
    host.faults = [None, None, None, "garble"]
    with pytest.raises(MissingSource, match=r"download of mnist/test failed.*Put MNIST's .* in .*data.mnist"):
        fetch(tmp_path, offline=False, dataset="mnist", split="test")
    assert not list((tmp_path / "cache" / "downloads" / "mnist").iterdir())
    assert len(fetch(tmp_path, offline=False, dataset="mnist", split="test")) == 12
    assert len(fetch(tmp_path, dataset="mnist", split="train")) == 12


def test_weights_are_downloaded_and_checked(toy, run, host, monkeypatch):
    torch.save(SmallCnn().build((1, 8, 8), 3).state_dict(), "served.pt")
    host.files["/w.pt"] = Path("served.pt").read_bytes()
    url = f"{host.url}/w.pt"
    backbone = {"use": "small_cnn", "weights": "w.pt", "mean": [0], "std": [1], "url": url, "sha256": "0" * 63 + "a"}
    toy["backbones"] = {"b": backbone}
    monkeypatch.setenv("OODBENCH_OFFLINE", "1")
    assert run("msp", dry_run=True).downloads == [url]
    with pytest.raises(oodbench.InputError, match="--offline"):
        run("msp")
    assert not host.requests
    monkeypatch.delenv("OODBENCH_OFFLINE")
    with pytest.raises(oodbench.InputError, match="download of the weights failed"):
        run("msp")
    backbone["sha256"] = hashlib.sha256(host.files["/w.pt"]).hexdigest()
    assert len(run("msp").scores) == 100


def test_quick_downloads_under_a_gigabyte(monkeypatch):
    monkeypatch.delenv("OODBENCH_OFFLINE")
    planned = oodbench.run("cifar10_airplane", dry_run=True, quiet=True)
    sizes = [int(line.split("(")[1].removesuffix(" MB)")) for line in planned.downloads if line.endswith("MB)")]
    assert len(sizes) == 4
    assert sum(sizes) + 135 < 1000  # with the two backbones
