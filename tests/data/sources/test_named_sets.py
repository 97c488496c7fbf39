"""Named sets from Hugging Face, from their official hosts, and from folders that other tools filled."""

import hashlib
import io
import json
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import savemat
from torchvision import datasets

import oodbench
from oodbench.data.sources.finding import MissingSource
from oodbench.protocol.schema import Input
from tests.data.sources.support import PICTURES, fetch, png, write_idx

pytest_plugins = ["tests.support.loopback"]

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), dtype=np.uint8)
LABELS = [0, 1, 2, 0, 1, 2]
ONE = "test-00000-of-00001.parquet"
CIFAR100 = f"/datasets/uoft-cs/cifar100/resolve/main/cifar100/{ONE}"


def hub_file(names, images=PIXELS, labels=LABELS, image="image", label="label", **more):
    table = pa.table({**more, image: [{"bytes": png(pixels), "path": None} for pixels in images], label: labels})
    about = {"huggingface": json.dumps({"info": {"features": {label: {"names": names}}}})}
    parquet.write_table(table.replace_schema_metadata(about), buffer := io.BytesIO())
    return buffer.getvalue()


def packed(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def md5(content):
    return hashlib.md5(content).hexdigest()


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def cifar100(host, monkeypatch):
    batch = pickle.dumps({"data": PIXELS.transpose(0, 3, 1, 2).reshape(6, -1), "fine_labels": LABELS})
    meta = pickle.dumps({"fine_label_names": ["couch", "crab", "crocodile"]})
    host.files["/official"] = packed({"cifar-100-python/test": batch, "cifar-100-python/meta": meta})
    changes = {"url": f"{host.url}/official", "tgz_md5": md5(host.files["/official"]), "train_list": []}
    changes |= {"test_list": [["test", md5(batch)]], "meta": datasets.CIFAR100.meta | {"md5": md5(meta)}}
    for name, value in changes.items():
        monkeypatch.setattr(datasets.CIFAR100, name, value)
    names = ["couch", "cra", "crocodile"]
    host.files[CIFAR100] = hub_file(names, image="img", label="fine_label", coarse_label=[0] * 6)


def svhn(host, monkeypatch):
    savemat(buffer := io.BytesIO(), {"X": PIXELS.transpose(1, 2, 3, 0), "y": np.array([[10], [1], [2]] * 2)})
    host.files["/official"] = content = buffer.getvalue()
    monkeypatch.setitem(datasets.SVHN.split_list, "test", [f"{host.url}/official", "test_32x32.mat", md5(content)])
    host.files[f"/datasets/ufldl-stanford/svhn/resolve/main/cropped_digits/{ONE}"] = hub_file(["0", "1", "2"])


def serve_idx(host, monkeypatch, cls):
    write_idx(Path("idx"))
    files = {file.name: file.read_bytes() for file in Path("idx").iterdir()}
    host.files |= {f"/official/{name}": content for name, content in files.items()}
    monkeypatch.setattr(cls, "mirrors", [f"{host.url}/official/"])
    monkeypatch.setattr(cls, "resources", [(name, md5(content)) for name, content in files.items()])


def fashion_mnist(host, monkeypatch):
    serve_idx(host, monkeypatch, datasets.FashionMNIST)
    content = hub_file(["T - shirt / top", *datasets.FashionMNIST.classes[1:]], *PICTURES.values())
    host.files[f"/datasets/zalando-datasets/fashion_mnist/resolve/main/fashion_mnist/{ONE}"] = content


def mnist(host, monkeypatch):
    serve_idx(host, monkeypatch, datasets.MNIST)
    content = hub_file(list("0123456789"), *PICTURES.values())
    host.files[f"/datasets/ylecun/mnist/resolve/main/mnist/{ONE}"] = content


def food101(host, monkeypatch):
    names = ["ceviche", "cheesecake", "cheese_plate"]
    listed = {name: [f"{name}/{2 * number}", f"{name}/{2 * number + 1}"] for number, name in enumerate(names)}
    images = {f"food-101/images/{names[row // 2]}/{row}.jpg": png(pixels) for row, pixels in enumerate(PIXELS)}
    host.files["/official"] = packed(images | {"food-101/meta/test.json": json.dumps(listed).encode()})
    monkeypatch.setattr(datasets.Food101, "_URL", f"{host.url}/official")
    monkeypatch.setattr(datasets.Food101, "_MD5", md5(host.files["/official"]))
    for shard in range(3):
        path = f"/datasets/ethz/food101/resolve/main/data/validation-0000{shard}-of-00003.parquet"
        host.files[path] = hub_file(names, PIXELS[2 * shard : 2 * shard + 2], [shard] * 2)


def load(name, folder=None, offline=False, **keys):
    return fetch(folder or Path.cwd(), Input(), offline, dataset=name, split="test", **keys)


@pytest.mark.parametrize("serve", [cifar100, svhn, fashion_mnist, mnist, food101])
def test_both_routes_give_the_same_samples(host, monkeypatch, serve):
    serve(host, monkeypatch)
    name, found, routes = serve.__name__, [], []
    for faults in ([], [403]):
        shutil.rmtree("cache", ignore_errors=True)
        host.faults = faults
        samples = load(name)
        routes.append(host.requests[-1].path.split("/")[1])
        found.append((samples.classes, samples.labels.tolist(), samples.hashes.tolist()))
        assert load(name, offline=True).hashes.tolist() == found[-1][2]
    assert routes == (["official", "datasets"] if name == "mnist" else ["datasets", "official"])
    assert found[0] == found[1]


def test_the_hubs_spelling_of_a_class_still_selects_it(host, monkeypatch):
    cifar100(host, monkeypatch)
    for name in ("crab", "cra"):
        assert (load("cifar100", classes=name).read() == PIXELS[1::3].transpose(0, 3, 1, 2)).all()


@pytest.mark.parametrize("fault", ["no length", "garble", "page", 404])
def test_half_a_parquet_file_is_not_kept(host, monkeypatch, fault):
    cifar100(host, monkeypatch)
    host.faults = [fault, "page"]
    with pytest.raises(
        MissingSource, match=f"{host.url}{CIFAR100}: .*; {host.url}/official: .*web page.*Put cifar-100"
    ):
        load("cifar100")
    with pytest.raises(MissingSource, match="no local copy"):
        load("cifar100", offline=True)


def test_a_wrong_checksum_is_not_routed_around(host, monkeypatch):
    mnist(host, monkeypatch)
    host.faults = ["garble"]
    with pytest.raises(MissingSource, match="its md5 is"):
        load("mnist")
    assert len(host.requests) == 1


def test_an_optional_set_that_fails_is_not_run(host, monkeypatch, toy, run, capsys):
    cifar100(host, monkeypatch)
    host.faults = [503] * 8
    toy["data"]["ood"]["far"] = {"dataset": "cifar100", "split": "test", "optional": True}
    result = run("msp", executor="inline", quiet=False)
    assert result.record["not_run"] == ["far"]
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "far is not run" in line]
    assert f"{host.url}/official: the server answered 503" in line
    assert "not run" in Path("out/leaderboard.md").read_text("utf-8").lower()


def test_a_dry_run_adds_up_the_splits(host):
    assert "cifar10/parquet (144 MB)" in oodbench.run("cifar10_airplane", dry_run=True, quiet=True).downloads


@pytest.mark.parametrize("root", ["data", "cache/downloads/cifar100/all"])
def test_a_torchvision_root_and_an_earlier_releases_cache(host, monkeypatch, root):
    cifar100(host, monkeypatch)
    datasets.CIFAR100(root, train=False, download=True)
    host.requests.clear()
    assert (load("cifar100").read() == PIXELS.transpose(0, 3, 1, 2)).all()
    assert not host.requests


def test_mnist_in_a_root_is_not_taken_for_fashion():
    write_idx(Path("data/MNIST/raw"))
    write_idx(Path("data"))
    assert len(load("mnist", offline=True)) == 12
    with pytest.raises(MissingSource):
        load("fashion_mnist", offline=True)


CACHED = "datasets--ufldl-stanford--svhn/snapshots/abc"


@pytest.mark.parametrize("place", ["", "svhn", "ufldl-stanford/svhn", CACHED, f"hub/{CACHED}"])
def test_a_hugging_face_snapshot_or_cache(place):
    if CACHED in place:
        write(Path("data", place).parents[1] / "refs" / "main", b"abc")
    write(Path("data", place, "cropped_digits", ONE), hub_file(["0", "1", "2"]))
    write(Path("data", place, "full_numbers", ONE), hub_file(["x"], PIXELS[:1], [0]))
    assert load("svhn", offline=True).labels.tolist() == LABELS


def test_other_parquet_files_are_not_guessed_at():
    write(Path("datasets--someone--else/data/plain_text", ONE), hub_file(["a", "b", "c"]))
    with pytest.raises(MissingSource):
        load("cifar10", Path("datasets--someone--else"), offline=True)
    for form in ("small", "large"):
        write(Path("data/own", form, ONE), hub_file(["a", "b", "c"]))
    with pytest.raises(oodbench.InputError, match="in large and small"):
        load("own", offline=True)
