"""Samples are decoded once each, shard by shard."""

import pickle
import shutil
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oodbench
from oodbench.cache import entries
from oodbench.data import decoding, sample_store
from oodbench.data.images import preprocess
from oodbench.data.sources.own_files import read_folder
from oodbench.protocol.schema import Input, Source

SPEC = Input(size=(96, 128))


def write_images(numbers, folder="images", shape=(96, 128, 3)):
    Path(folder).mkdir(exist_ok=True)
    images = [np.random.default_rng(number).integers(0, 256, shape, dtype=np.uint8) for number in numbers]
    for number, image in zip(numbers, images, strict=True):
        Image.fromarray(image).save(f"{folder}/{number:04}.bmp")
    return np.array(images).transpose(0, 3, 1, 2)


def load(folder="images"):
    return decoding.load(read_folder(Path(folder)), Source(path=folder), SPEC, 0)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that have been decoded. A shard holds five images."""
    names, prepare = [], preprocess.prepare
    monkeypatch.setattr(sample_store, "SHARD_BYTES", 5 * 3 * 96 * 128)
    monkeypatch.setattr(sample_store, "PIECE_BYTES", 1)
    monkeypatch.setattr(preprocess, "prepare", lambda item, spec: names.append(item.name) or prepare(item, spec))
    return names


def test_a_new_image_is_the_only_one_decoded(decoded):
    expected = write_images(range(1, 24))
    assert (load().read() == expected).all()
    assert len(list(Path("cache/samples").rglob("*.npy"))) == 5
    decoded.clear()
    expected = np.concatenate([write_images([0]), expected])
    order = np.random.default_rng(0).permutation(24)
    assert (load()[order].read() == expected[order]).all()
    assert decoded == ["0000.bmp"]


def test_a_long_list_is_decoded_once_if_there_is_room(decoded, monkeypatch):
    expected = write_images(range(12))
    monkeypatch.setattr(sample_store, "ALWAYS_KEPT_BYTES", 1000)
    monkeypatch.setattr(entries, "free_bytes", lambda: 2 * expected.nbytes)
    assert (load().read() == expected).all()
    monkeypatch.setattr(entries, "free_bytes", lambda: expected.nbytes)  # the list itself has taken the rest
    assert (load().read() == expected).all()
    assert len(decoded) == 12


def test_a_list_too_large_to_keep_is_decoded_when_read(decoded, monkeypatch):
    expected = write_images(range(12))
    kept = load()
    shutil.rmtree("cache")
    monkeypatch.setattr(sample_store, "ALWAYS_KEPT_BYTES", 1000)
    monkeypatch.setattr(entries, "free_bytes", lambda: 2 * expected.nbytes - 1)
    load()
    assert sum(file.stat().st_size for file in Path("cache/samples").rglob("*.npy")) < 2000
    decoded.clear()
    samples = pickle.loads(pickle.dumps(load()))
    assert (decoded, samples.hashes.tolist()) == ([], kept.hashes.tolist())
    batches = [samples.next_batch(slice(start, start + 4)).read() for start in (0, 4, 8)]
    assert (np.concatenate(batches) == expected).all()
    assert len(decoded) == 12
    shutil.copy("images/0000.bmp", "images/0003.bmp")
    with pytest.raises(oodbench.InputError, match="0003.bmp has changed"):
        samples.read()


def test_memory_does_not_grow_with_the_images(decoded):
    peaks = []
    for count in (20, 200):
        write_images(range(count), folder := f"images{count}")
        tracemalloc.start()
        load(folder)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.15 * 180 * 3 * 96 * 128


@pytest.mark.parametrize("as_item", [np.asarray, Image.fromarray])
def test_few_large_items_are_held_at_a_time_however_small_they_become(monkeypatch, as_item):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alive, counts = weakref.WeakValueDictionary(), []

    class Frames:
        def __len__(self):
            return 40

        def __getitem__(self, index):
            item = alive[len(counts)] = as_item(np.full((400, 400), index, np.uint8))
            counts.append(len(alive))
            return item

    samples = decoding.load(oodbench.Records(Frames()), Source(path="frames"), Input(size=8, channels=1), 0)
    assert samples.read()[:, 0, 0, 0].tolist() == list(range(40))
    assert max(counts) < 10
