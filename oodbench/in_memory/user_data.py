"""Turns what a user trains with (loaders, data sets, tensors or files) into batches of one form."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from oodbench.contract.dataset import Records
from oodbench.data.images import preprocess
from oodbench.engine.scales import as_arrays, is_uint8
from oodbench.errors import InputError, describe
from oodbench.in_memory.class_labels import LABEL_KEYS, class_numbers
from oodbench.protocol.schema import Input, Source
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import data_folder, sources_of

UNLABELLED = -1
_BATCH_SIZE = 64  # in which a Dataset is read
_INPUT_KEYS = ("pixel_values", "image", "images", "data", "input", "inputs")


@dataclass(frozen=True)
class UserBatch:
    """Some of a user's samples, as the model gets them."""

    arrays: np.ndarray  # float32
    labels: np.ndarray  # UNLABELLED where they name no class, and the detector reads none
    were_uint8: bool

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, which: np.ndarray | slice) -> "UserBatch":
        return UserBatch(self.arrays[which], self.labels[which], self.were_uint8)

    @property
    def has_images(self) -> bool:
        """Whether it is N×C×H×W. A user's tensors come without a kind of sample, so only their shape can tell."""
        return self.arrays.ndim == 4


def batches_of(data: Any, role: str, spec: Input | None, needs_labels: bool) -> Iterator[UserBatch]:
    """Yields the batches of one role's data. Labels of any form are accepted, unless the detector `needs_labels`."""
    if isinstance(data, str | os.PathLike):
        yield from _from_files(Path(data), spec)
        return
    needs_labels = needs_labels and role != "outliers"
    for batch in _as_loader(data, role):
        inputs, given_labels = _inputs_and_labels(batch, role, needs_labels)
        arrays = as_arrays(inputs)
        try:
            labels = class_numbers(None if role == "outliers" else given_labels, len(arrays), role)
        except InputError:
            if needs_labels:
                raise
            labels = np.full(len(arrays), UNLABELLED)
        yield UserBatch(arrays, labels, is_uint8(inputs))


def _as_loader(data: Any, role: str) -> Iterable[Any]:
    if isinstance(data, Tensor | np.ndarray) or _is_pair(data):
        return [data]
    if isinstance(data, Dataset):
        return DataLoader(data, _BATCH_SIZE, collate_fn=functools.partial(_collate, role))
    if not isinstance(data, Iterable):
        raise InputError(f"the {role} data is a {type(data).__name__}, not a loader, a Dataset, tensors or a path.")
    return data


def _is_pair(data: Any) -> bool:
    """Tells inputs with their labels from a list of two batches, whose samples have the same shape."""
    if not isinstance(data, tuple | list) or len(data) != 2 or not isinstance(data[0], Tensor | np.ndarray):
        return False
    inputs, labels = data
    if not isinstance(labels, Tensor | np.ndarray) or labels.ndim < inputs.ndim:
        return True
    return len(labels) == len(inputs) and labels.shape[1] != inputs.shape[1]  # label vectors, or masks


def _collate(role: str, samples: list[Any]) -> Any:
    """Makes a batch as PyTorch does, but leaves the labels in a list if they cannot be stacked."""
    with suppress(TypeError, RuntimeError, KeyError):
        return default_collate(samples)
    pairs = [_inputs_and_labels(sample, role, needs_labels=False) for sample in samples]
    try:
        inputs = default_collate([inputs for inputs, _ in pairs])
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"the {role} data must give tensors of one shape; add a transform. ({describe(error)})"
        ) from error
    return inputs, [labels for _, labels in pairs]


def _inputs_and_labels(batch: Any, role: str, needs_labels: bool) -> tuple[Any, Any]:
    """Returns a batch's inputs, and its labels or None."""
    if isinstance(batch, Mapping):
        return _inputs_in(batch, role), _labels_in(batch, role, needs_labels)
    if not isinstance(batch, tuple | list):
        return batch, None
    labels = batch[1] if len(batch) > 1 else None
    return batch[0], labels


def _inputs_in(batch: Mapping[str, Any], role: str) -> Any:
    for key in _INPUT_KEYS:
        if key in batch:
            return batch[key]
    raise InputError(f"a batch of the {role} data has none of the keys {', '.join(_INPUT_KEYS)}.")


def _labels_in(batch: Mapping[str, Any], role: str, needs_labels: bool) -> Any:
    for key in LABEL_KEYS:
        if key in batch:
            return batch[key]
    candidates = [key for key, value in batch.items() if getattr(value, "ndim", None) == 1]
    if candidates and needs_labels:
        raise InputError(f"'{candidates[0]}' in the {role} data may be its labels. Call it 'label', or leave it out.")
    return None


def _from_files(path: Path, spec: Input | None) -> Iterator[UserBatch]:
    """Yields each image as a batch of one. Without a `spec`, they are brought to the size of the first."""
    sources = sources_of(Registry(), data_folder(), offline=True)
    records = sources.find(Source(path=str(path.expanduser().absolute())))
    assert isinstance(records, Records)
    for position in range(len(records.items)):
        try:
            item = records.items[position]
            if spec is None:
                width, height = preprocess.open_image(item).size
                spec = Input(size=(height, width))
            pixels = preprocess.prepare(item, spec)
        except (OSError, ValueError) as error:
            name = records.ids[position] if records.ids else position
            raise InputError(f"{path}/{name} cannot be read: {describe(error)}") from error
        label = 0 if records.labels is None else records.labels[position]
        yield UserBatch(as_arrays(pixels[None]), np.array([label], np.int64), were_uint8=True)
