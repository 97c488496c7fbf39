"""Takes apart what a user trains with (loaders, data sets, tensors or files) into batches of inputs and labels."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from oodbench.contract.dataset import Records
from oodbench.contract.kinds import SampleKind
from oodbench.data.parts.source_parts import are_own_files, parts_of_source
from oodbench.errors import InputError, describe
from oodbench.in_memory.class_labels import LABEL_KEYS
from oodbench.in_memory.class_names import names_in_dataset
from oodbench.in_memory.hugging_face import HuggingFaceData, is_hugging_face
from oodbench.protocol.schema import Source
from oodbench.registry import Registry
from oodbench.runs.experiment.loading import data_folder, sources_of

_BATCH_SIZE = 64  # in which a data set or a list is read
_FILES_IN_A_BATCH = 16
_TOKEN_IDS = "input_ids"
_INPUT_KEYS = ("pixel_values", "image", "images", "img", "data", "input", "inputs", "text", "sentence")


class GivenBatch(NamedTuple):
    """Some samples as they came."""

    inputs: Any  # a tensor, a tokenizer's output, or a list of tensors, pictures or sentences
    labels: Any = None
    names: Sequence[str] = ()  # of files
    parts: np.ndarray | None = None  # a number that the files of one part share


@dataclass(frozen=True)
class GivenData:
    """The batches of one role, which can be read once, and the names that their labels stand for."""

    batches: Iterator[GivenBatch]
    classes: tuple[str, ...] = ()
    are_files: bool = False


def open_data(data: Any, role: str, needs_labels: bool, kind: SampleKind | None) -> GivenData:
    """Opens data of any form. A `kind` of sample may read a path itself.

    If the detector `needs_labels`, a column that may hold them is not passed over.
    """
    if isinstance(data, str | os.PathLike):
        return _open_files(Path(data), kind)
    if is_hugging_face(data):
        data = HuggingFaceData(data)
    batches = (GivenBatch(*_inputs_and_labels(batch, role, needs_labels)) for batch in _as_loader(data, role))
    return GivenData(batches, _classes_of(data))


def _classes_of(data: Any) -> tuple[str, ...]:
    inner = getattr(data, "dataset", None)
    return HuggingFaceData(inner).classes if is_hugging_face(inner) else names_in_dataset(data)


def _as_loader(data: Any, role: str) -> Iterable[Any]:
    if isinstance(data, HuggingFaceData):
        return data.batches(_BATCH_SIZE)
    if isinstance(data, Mapping) and data and all(map(is_hugging_face, data.values())):
        raise InputError(f"the {role} data has several splits. Give one of them: {', '.join(map(str, data))}.")
    if isinstance(data, Tensor | np.ndarray | Mapping) or _is_pair(data):
        return [data]
    if is_list_of_items(data):
        return (data[start : start + _BATCH_SIZE] for start in range(0, len(data), _BATCH_SIZE))
    if isinstance(data, Dataset):
        return DataLoader(data, _BATCH_SIZE, collate_fn=functools.partial(_collate, role))
    if not isinstance(data, Iterable):
        raise InputError(f"the {role} data is a {type(data).__name__}, not a loader, a Dataset, tensors or a path.")
    return data


def is_list_of_items(given: Any) -> bool:
    """Returns whether it is a list of pictures, files or sentences, which have yet to be decoded."""
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], Image.Image | Path | str | bytes)


def _is_pair(data: Any) -> bool:
    """Tells inputs with their labels from a list of two batches, whose samples have the same shape."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    inputs, labels = data
    if isinstance(inputs, Mapping):
        return not isinstance(labels, Mapping)
    if is_list_of_items(inputs):
        return not is_list_of_items(labels)
    if not isinstance(inputs, Tensor | np.ndarray):
        return False
    if not isinstance(labels, Tensor | np.ndarray) or labels.ndim < inputs.ndim:
        return True
    are_token_batches = inputs.dtype == labels.dtype and "int" in str(inputs.dtype) and inputs.ndim == 2
    has_other_shape = len(labels) == len(inputs) and labels.shape[1] != inputs.shape[1]  # label vectors, or masks
    return has_other_shape and not are_token_batches


def _collate(role: str, samples: list[Any]) -> Any:
    """Makes a batch as PyTorch does, but leaves tokens in lists, and labels too if they cannot be stacked."""
    if isinstance(samples[0], Mapping) and _TOKEN_IDS in samples[0]:
        return {key: [sample[key] for sample in samples] for key in samples[0]}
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
    if not isinstance(batch, tuple | list) or is_list_of_items(batch):
        return batch, None
    inputs = _inputs_in(batch[0], role) if isinstance(batch[0], Mapping) else batch[0]
    return inputs, batch[1] if len(batch) > 1 else None


def _inputs_in(batch: Mapping[str, Any], role: str) -> Any:
    if _TOKEN_IDS in batch and "pixel_values" not in batch:
        return batch
    for key in _INPUT_KEYS:
        if key in batch:
            return batch[key]
    raise InputError(f"a batch of the {role} data has none of the keys {', '.join([*_INPUT_KEYS, _TOKEN_IDS])}.")


def _labels_in(batch: Mapping[str, Any], role: str, needs_labels: bool) -> Any:
    for key in LABEL_KEYS:
        if key in batch:
            return batch[key]
    candidates = [key for key, value in batch.items() if _may_be_labels(value)]
    if candidates and needs_labels:
        raise InputError(f"'{candidates[0]}' in the {role} data may be its labels. Call it 'label', or leave it out.")
    return None


def _may_be_labels(column: Any) -> bool:
    is_list_of_numbers = isinstance(column, list) and all(isinstance(value, int) for value in column)
    return is_list_of_numbers or getattr(column, "ndim", None) == 1


def _open_files(path: Path, kind: SampleKind | None) -> GivenData:
    source = Source(path=str(path.expanduser().absolute()))
    records = replace(sources_of(Registry(), data_folder(), offline=True), kind=kind).find(source)
    assert isinstance(records, Records)
    return GivenData(_file_batches(records, source, path), tuple(records.classes), are_files=True)


def _file_batches(records: Records, source: Source, path: Path) -> Iterator[GivenBatch]:
    count = len(records.items)
    names = [f"{path}/{name}" for name in records.ids or range(count)]
    parts = None
    if records.ids and are_own_files(source, records.items):
        _, parts = np.unique(parts_of_source(records.ids, source), return_inverse=True)
    for start in range(0, count, _FILES_IN_A_BATCH):
        span = slice(start, start + _FILES_IN_A_BATCH)
        try:
            items = [records.items[position] for position in range(count)[span]]
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read: {describe(error)}") from error
        labels = None if records.labels is None else np.array(records.labels[span])
        yield GivenBatch(items, labels, names[span], None if parts is None else parts[span])
