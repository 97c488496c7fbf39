"""Turns what a user trains with (loaders, data sets, tensors or files) into samples, in one pass."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from oodbench.cache.shards import Shards
from oodbench.contract.dataset import Records
from oodbench.data.decoding import in_memory
from oodbench.data.images import preprocess
from oodbench.data.samples import Samples
from oodbench.engine.backbones.expectations import SAMPLES
from oodbench.engine.batches.builder import BatchBuilder
from oodbench.engine.scales import Scale, as_arrays, is_uint8, require_scale, scale_of_training
from oodbench.errors import InputError, describe
from oodbench.protocol.schema import Input, Source
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import data_folder, sources_of

BATCH = 64
UNLABELLED = -1
_MOST_CLASSES = 1_000_000  # a larger label is an identifier or a measurement
HELD_BYTES = 64_000_000  # of inputs in memory, before they pass through the backbone
_INPUT_KEYS = ("pixel_values", "image", "images", "data", "input", "inputs")
_LABEL_KEYS = ("label", "labels", "target", "targets", "y", "cls")


@dataclass(frozen=True)
class Inputs:
    """One batch."""

    arrays: np.ndarray
    labels: np.ndarray  # UNLABELLED where they name no class, and the detector reads none
    were_uint8: bool = False


def batches_of(source: Any, role: str, spec: Input | None, needs_labels: bool) -> Iterator[Inputs]:
    """Yields the batches of a user's data. Labels of any form are accepted, unless the detector `needs_labels`."""
    if isinstance(source, str | os.PathLike):
        yield from _from_files(Path(source), spec)
        return
    needs_labels = needs_labels and role != "outliers"
    if isinstance(source, Tensor | np.ndarray) or _is_pair(source):
        source = [source]
    elif isinstance(source, Dataset):
        source = DataLoader(source, BATCH, collate_fn=functools.partial(_collate, role))
    if not isinstance(source, Iterable):
        raise InputError(f"the {role} data is a {type(source).__name__}, not a loader, a Dataset, tensors or a path.")
    for batch in source:
        inputs, given = _parts(batch, role, needs_labels)
        arrays = as_arrays(inputs)
        try:
            labels = _labels(None if role == "outliers" else given, len(arrays), role)
        except InputError:
            if needs_labels:
                raise
            labels = np.full(len(arrays), UNLABELLED)
        yield Inputs(arrays, labels, is_uint8(inputs))


def _collate(role: str, samples: list[Any]) -> Any:
    with suppress(TypeError, RuntimeError, KeyError):
        return default_collate(samples)
    parts = [_parts(sample, role, needs_labels=False) for sample in samples]  # its labels may differ in length
    try:
        inputs = default_collate([inputs for inputs, _ in parts])
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"the {role} data must give tensors of one shape; add a transform. ({describe(error)})"
        ) from error
    return inputs, [labels for _, labels in parts]


def _is_pair(source: Any) -> bool:
    """Two batches in a list are not a pair of inputs and labels: their samples have the same shape."""
    if not isinstance(source, tuple | list) or len(source) != 2 or not isinstance(source[0], Tensor | np.ndarray):
        return False
    inputs, labels = source
    if not isinstance(labels, Tensor | np.ndarray) or labels.ndim < inputs.ndim:
        return True
    return len(labels) == len(inputs) and labels.shape[1] != inputs.shape[1]  # label vectors, or masks


def _parts(batch: Any, role: str, needs_labels: bool) -> tuple[Any, Any]:
    """Returns a batch's inputs, and its labels or None."""
    if isinstance(batch, Mapping):
        inputs = [batch[key] for key in _INPUT_KEYS if key in batch]
        labels = [batch[key] for key in _LABEL_KEYS if key in batch]
        if not inputs:
            raise InputError(f"a batch of the {role} data has none of the keys {', '.join(_INPUT_KEYS)}.")
        numbers = [key for key, value in batch.items() if getattr(value, "ndim", None) == 1]
        if numbers and not labels and needs_labels:
            raise InputError(f"'{numbers[0]}' in the {role} data may be its labels. Call it 'label', or leave it out.")
        return inputs[0], labels[0] if labels else None
    if isinstance(batch, tuple | list):
        return batch[0], batch[1] if len(batch) > 1 else None
    return batch, None


def _labels(given: Any, count: int, role: str) -> np.ndarray:
    """Returns a class number for each sample: as given, or the likeliest class of a one-hot or soft label."""
    if given is None:
        return np.zeros(count, np.int64)
    if isinstance(given, Mapping):
        named = [given[key] for key in _LABEL_KEYS if key in given]
        if not named and len(given) != 1:
            raise InputError(f"the labels of the {role} data have several keys. Call the one with the class 'label'.")
        return _labels(named[0] if named else next(iter(given.values())), count, role)
    labels = _as_numbers(given, role)
    if labels.ndim == 2 and len(labels) == count and labels.shape[1] > 1:
        if (labels < 0).any() or not np.allclose(labels.sum(1), 1, atol=0.01):
            raise InputError(
                f"this detector learns from one class for each sample, and some in the {role} data have several or "
                "none. Give class numbers, or choose a detector that reads no labels, such as knn."
            )
        return labels.argmax(1)
    are_classes = (labels >= 0) & (labels < _MOST_CLASSES) & (labels == labels.round())
    if labels.size != count or not are_classes.all():
        raise InputError(f"the {role} data needs one class number from 0 up for each of a batch's {count} samples.")
    return labels.reshape(count).astype(np.int64)


def _as_numbers(given: Any, role: str) -> np.ndarray:
    try:
        if isinstance(given, list | tuple) and given and all(getattr(item, "ndim", 0) == 1 for item in given):
            given = torch.stack([torch.as_tensor(item) for item in given], dim=1)  # how a loader collates lists
        return torch.as_tensor(given).detach().cpu().double().numpy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the labels of the {role} data must be class numbers ({describe(error)}).") from error


def _from_files(path: Path, spec: Input | None) -> Iterator[Inputs]:
    """Without an `input`, the images are brought to the size of the first."""
    records = sources_of(Registry(), data_folder(), offline=True).find(Source(path=str(path.expanduser().absolute())))
    assert isinstance(records, Records)
    for row in range(len(records.items)):
        try:
            item = records.items[row]
            spec = spec or Input(size=preprocess.open_image(item).size[::-1])
            pixels = preprocess.prepare(item, spec)
        except (OSError, ValueError) as error:
            name = records.ids[row] if records.ids else row
            raise InputError(f"{path}/{name} cannot be read: {describe(error)}") from error
        label = 0 if records.labels is None else records.labels[row]
        yield Inputs(as_arrays(pixels[None]), np.array([label], np.int64), were_uint8=True)


class Spool:
    """Inputs on disk by their hashes, for as long as a fit needs them. It reads as the `file` of `Samples` does."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.shape = folder, tuple[int, ...]()
        self._shards = Shards(folder / "inputs")
        self.scale: Scale | None = None  # of the first images that were read
        self.examples: Inputs | None = None  # a random few of the training images, if they came as files or uint8

    def __getitem__(self, hashes: np.ndarray) -> np.ndarray:
        return self._shards.read(hashes, "inputs")

    def read(self, batches: Iterable[Inputs], role: str, batch_builder: BatchBuilder) -> Samples:
        """Fills the backbone's cache on the way, and keeps the inputs only for a detector that reads them."""
        self.shape = batch_builder.shape
        hashes, labels = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for some in _joined(batches, role, batch_builder.shape):
            samples = in_memory(some.arrays, [role] * len(some.arrays))
            if some.arrays.ndim == 4:
                self._check_scale(some, role)
            if some.were_uint8 and role == "train":
                self._keep_examples(some, seen=sum(map(len, hashes)))
            for extractor in batch_builder.cached:
                extractor.fill_cache(samples, role)
            if batch_builder.reads_pixels and len(new := self._shards.missing(samples.hashes)):
                self._shards.write(samples.hashes[new], {"inputs": some.arrays[new]})
            hashes.append(samples.hashes)
            labels.append(some.labels)
        rows = np.concatenate(hashes)
        ids = np.array([f"{role} sample {number}" for number in range(len(rows))], dtype=object)
        return Samples(self, rows, ids, rows, np.concatenate(labels), (), rows)

    def _check_scale(self, batch: Inputs, role: str) -> None:
        if self.scale is None:
            self.scale = Scale.PIXELS if batch.were_uint8 else scale_of_training(batch.arrays)
        elif role != "train":
            require_scale(self.scale, batch.arrays, batch.were_uint8, f"the {role} data")

    def _keep_examples(self, batch: Inputs, seen: int) -> None:
        """Reservoir sampling, a batch at a time. `seen` samples came before this one."""
        pool = _concatenate([self.examples, batch]) if self.examples else batch
        earlier = len(pool.arrays) - len(batch.arrays)
        random = np.random.default_rng(seen)
        count = min(SAMPLES, len(pool.arrays))
        new = random.hypergeometric(len(batch.arrays), seen, count)
        rows = np.concatenate(
            [random.permutation(earlier)[: count - new], earlier + random.permutation(len(batch.arrays))[:new]]
        )
        self.examples = Inputs(pool.arrays[rows], pool.labels[rows], were_uint8=True)


def _joined(batches: Iterable[Inputs], role: str, shape: tuple[int, ...]) -> Iterator[Inputs]:
    """Joins small batches, since each one that is stored becomes a file."""
    held: list[Inputs] = []
    size = 0
    for batch in batches:
        if batch.arrays.shape[1:] != shape:
            raise InputError(f"the {role} data has samples of shape {batch.arrays.shape[1:]}, after others of {shape}.")
        held.append(batch)
        size += batch.arrays.nbytes
        if size >= HELD_BYTES:
            yield _concatenate(held)
            held, size = [], 0
    if held:
        yield _concatenate(held)


def _concatenate(batches: list[Inputs]) -> Inputs:
    arrays = np.concatenate([one.arrays for one in batches])
    labels = np.concatenate([one.labels for one in batches])
    return Inputs(arrays, labels, all(one.were_uint8 for one in batches))
