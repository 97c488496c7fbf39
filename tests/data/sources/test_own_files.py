"""Sources that are given as a `path`."""

import json

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet

import oodbench
from oodbench.data.sources.own_files import read_folder, read_image_table
from oodbench.errors import InputError
from oodbench_backbones.resnets import ResNet
from tests.data.sources.support import PICTURES, fetch, png, write_idx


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


def test_a_corrupt_image_is_named(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cut.png").write_bytes(png(PICTURES["images"][0])[:60])
    with pytest.raises(oodbench.InputError, match="photos/cut.png cannot be read"):
        fetch(tmp_path, path="photos")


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


def test_folders_skip_what_is_no_image(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name in ("a.JPG", "b.png", "c.TIFF"):
        Image.fromarray(PICTURES["images"][0]).save(folder / name)
    for name in ("Thumbs.db", "._a.JPG"):
        (folder / name).write_bytes(b"junk")
    records = read_folder(folder)
    assert (records.ids, records.skipped) == (["a.JPG", "b.png", "c.TIFF"], ["._a.JPG", "Thumbs.db"])


def test_image_tables(tmp_path):
    (tmp_path / "img").mkdir()
    for name in "ab":
        Image.fromarray(PICTURES["images"][0]).save(tmp_path / "img" / f"{name}.png")
    table = tmp_path / "t.csv"
    table.write_text("Line 4\nFile;Label\nimg\\a.png;OK\n\nimg/b.png;ok \n", "utf-8-sig")
    records = read_image_table(table, tmp_path, None)
    assert (records.ids, records.classes) == (["img/a.png", "img/b.png"], ["ok"])
    table.write_text("file\nimg/a.png\nimg/c.png\n")
    with pytest.raises(InputError, match="row 3: there is no file"):
        read_image_table(table, tmp_path, None)
