import functools
import gzip
import hashlib
import http.server
import io
import json
import struct
import threading

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from scipy.io import savemat
from torchvision import datasets

import oodbench
from oodbench.data import decoding
from oodbench.data.sources.finding import Missing
from oodbench.protocol.schema import Input, Source
from oodbench.registry import Registry
from oodbench.runs.api import sources_of
from oodbench_backbones.resnets import ResNet
from oodbench_backbones.small import SmallCnn
from tests.conftest import stripes

PICTURES = stripes(12, [0, 1, 2], 0)


@pytest.fixture
def server(tmp_path):
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()


def fetch(tmp_path, spec=None, offline=True, **keys):
    source = Source(**keys)
    records = sources_of(Registry(), tmp_path / "data", offline).download(source)
    return decoding.load(records, source, spec or Input(size=8, channels=1), 0)


def write_idx(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for stem in ("train", "t10k"):
        for kind, array in (("images-idx3", PICTURES["images"]), ("labels-idx1", PICTURES["labels"].astype(np.uint8))):
            header = struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape)
            (folder / f"{stem}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def test_every_layout_gives_the_same_samples(tmp_path):
    write_idx(tmp_path / "data" / "mnist")
    np.savez("a.npz", **PICTURES)
    table = pa.table(
        {"image": [{"bytes": png(p), "path": ""} for p in PICTURES["images"]], "label": PICTURES["labels"]}
    )
    names = {"info": {"features": {"label": {"names": ["0", "1", "2"]}}}}
    (tmp_path / "data" / "own").mkdir()
    for shard in range(2):
        part = table.slice(6 * shard, 6).replace_schema_metadata({"huggingface": json.dumps(names)})
        parquet.write_table(part, f"data/own/test-0000{shard}-of-00002.parquet", row_group_size=4)
    lines = []
    for index, (pixels, label) in enumerate(zip(*PICTURES.values(), strict=True)):
        (file := tmp_path / "folder" / str(label) / f"{index:02} x.png").parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(png(pixels))
        lines.append(f"{label}/{file.name} {label}\r\n")
    (tmp_path / "list.txt").write_text("".join(lines))
    named = [{"dataset": name, "split": "test"} for name in ("mnist", "own")]
    for keys in [*named, {"path": "a.npz"}, {"path": "folder"}, {"path": "list.txt", "root": "folder"}]:
        assert (fetch(tmp_path, classes=[1], **keys).read()[:, 0] == PICTURES["images"][1::3]).all()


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
    import tarfile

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


def test_downloads(tmp_path, server, monkeypatch):
    monkeypatch.delenv("OODBENCH_OFFLINE")
    folder, url = server
    write_idx(folder)
    files = sorted(folder.iterdir())
    monkeypatch.setattr(datasets.MNIST, "mirrors", [url])
    monkeypatch.setattr(datasets.MNIST, "resources", [(f.name, hashlib.md5(f.read_bytes()).hexdigest()) for f in files])
    with pytest.raises(Missing, match="--offline"):
        fetch(tmp_path, dataset="mnist", split="test")
    whole = files[-1].read_bytes()
    files[-1].write_bytes(whole[:10])
    with pytest.raises(Missing, match=r"download of mnist/test failed.*Put MNIST's .* in .*data.mnist"):
        fetch(tmp_path, offline=False, dataset="mnist", split="test")
    assert not list((tmp_path / "cache" / "downloads" / "mnist").iterdir())
    files[-1].write_bytes(whole)
    assert len(fetch(tmp_path, offline=False, dataset="mnist", split="test")) == 12
    assert len(fetch(tmp_path, dataset="mnist", split="train")) == 12


def test_weights_download(toy, run, server, monkeypatch):
    torch.save(SmallCnn().build((1, 8, 8), 3).state_dict(), file := server[0] / "w.pt")
    toy["backbones"] = {
        "b": {
            "use": "small_cnn",
            "weights": "w.pt",
            "mean": [0],
            "std": [1],
            "url": server[1] + "w.pt",
            "sha256": "0" * 63 + "a",
        }
    }
    assert run("msp", dry_run=True).downloads == [server[1] + "w.pt"]
    with pytest.raises(oodbench.InputError, match="--offline"):
        run("msp")
    monkeypatch.delenv("OODBENCH_OFFLINE")
    with pytest.raises(oodbench.InputError, match="download of the weights failed"):
        run("msp")
    toy["backbones"]["b"]["sha256"] = hashlib.sha256(file.read_bytes()).hexdigest()
    assert len(run("msp").scores) == 100


def test_quick_downloads_under_a_gigabyte(monkeypatch):
    monkeypatch.delenv("OODBENCH_OFFLINE")
    planned = oodbench.run("cifar10_airplane", dry_run=True, quiet=True)
    sizes = [int(line.split("(")[1].removesuffix(" MB)")) for line in planned.downloads if line.endswith("MB)")]
    assert len(sizes) == 4
    assert sum(sizes) + 135 < 1000  # with the two backbones


def test_a_corrupt_image_is_named(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cut.png").write_bytes(png(PICTURES["images"][0])[:60])
    with pytest.raises(oodbench.InputError, match="photos/cut.png cannot be read"):
        fetch(tmp_path, path="photos")


def test_genome_formats(tmp_path):
    from tfrecord.writer import TFRecordWriter

    writer = TFRecordWriter("reads.tfrecord")
    for x, y in ((b"0 1 2 3", 11), (b"3 3 0 1", 2)):
        writer.write({"x": (x, "byte"), "y": (y, "int"), "z": (b"origin", "byte")})
    writer.close()
    (tmp_path / "reads.fasta").write_bytes(b">one\r\nAC\r\ngt\r\n\r\n>two\r\nTTACGG\r\n")
    spec = Input(kind="sequence", size=4)
    for path in ("reads.fasta", "reads.tfrecord"):
        assert (samples := fetch(tmp_path, spec, path=path)).read().tolist() == [[0, 1, 2, 3], [3, 3, 0, 1]]
    assert [samples.classes[label] for label in samples.labels] == ["11", "2"]
    (tmp_path / "cut.tfrecord").write_bytes((tmp_path / "reads.tfrecord").read_bytes()[:-9])
    (tmp_path / "n.fa").write_text(">read\nACNT\n")
    for path, message in (("cut.tfrecord", "cut short"), ("n.fa", "n.fa:read cannot be read.*'N'")):
        with pytest.raises(oodbench.InputError, match=message):
            fetch(tmp_path, spec, path=path)


def test_real_genome_sample(tmp_path, real_data):
    samples = fetch(tmp_path, Input(kind="sequence", size=250), path=str(real_data / "genomics_ood/before_2011_in_tr"))
    assert (samples.read().shape, samples.read().max(), len(samples.classes)) == ((1001, 250), 3, 10)


def test_openoods_layout(tmp_path):
    lists, random = tmp_path / "data/data/benchmark_imglist/cifar10", np.random.default_rng(0)
    lists.mkdir(parents=True)
    ood = [f"test_{name}" for name in ("cifar100", "tin", "mnist", "svhn", "texture", "places365")]
    for name in ("train_cifar10", "val_cifar10", "test_cifar10", "val_tin", *ood):
        (folder := tmp_path / "data/data/images_classic" / name).mkdir(parents=True)
        count = 20 if name.endswith("cifar10") else 3
        for index in range(count):
            (folder / f"{index}.png").write_bytes(png(random.integers(0, 256, (40, 48, 3), dtype=np.uint8)))
        (lists / f"{name}.txt").write_text(
            "".join(f"{name}/{i}.png {i % 10 if count > 3 else -1}\n" for i in range(count))
        )
    (weights := tmp_path / "data/results/cifar10_resnet18_32x32_base_e100_lr0.1_default/s0/best.ckpt").parent.mkdir(
        parents=True
    )
    state = ResNet().build((3, 32, 32), 10).state_dict()
    assert {"conv1.weight", "bn1.bias", "layer2.0.shortcut.0.weight", "layer4.1.bn2.weight", "fc.bias"} <= set(state)
    torch.save(state, weights)
    result = oodbench.run("openood_cifar10", profile="smoke", only=["msp", "knn"], quiet=True)
    table = result.table()
    assert table["mean:near"].tolist() == pytest.approx(table[["cifar100", "tiny_imagenet"]].mean(axis=1).tolist())
    assert [row["access"] for row in result.record["rows"]] == [["labels"], ["labels", "tuning"]]
    assert "aupr_in_trapezoid" in set(result.results["metric"])
