"""Turns a user's inputs (tensors, tokens, pictures or sentences) into the arrays that the model gets."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from oodbench.data.images import preprocess
from oodbench.data.sample_store import content_hashes, decode_sample
from oodbench.data.samples import Samples, joined_groups
from oodbench.data.tensors import as_floats, as_numpy, token_arrays
from oodbench.errors import InputError, describe
from oodbench.in_memory.class_labels import NOT_GIVEN, UNLABELLED, class_numbers
from oodbench.in_memory.class_names import may_be_aliases, places_of
from oodbench.in_memory.draws import Draw
from oodbench.in_memory.loaders import GivenBatch, GivenData, is_list_of_items, open_data
from oodbench.protocol.schema import Input

LABEL = "label"  # the column of `Samples` with the labels as they were given
NO_PART = -1  # of a sample that did not come as a file with a name
PROBES = 16  # samples that stay in memory, to check an exported file with

Form = Literal["floats", "uint8", "tokens", "decoded"]


@dataclass(frozen=True)
class UserBatch:
    """Some of a user's samples, as the model gets them."""

    form: Form  # in which they came. Those that were decoded are pictures or sentences
    arrays: np.ndarray  # float32
    hashes: np.ndarray
    labels: np.ndarray  # class numbers, UNLABELLED or NOT_GIVEN
    parts: np.ndarray

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, which: np.ndarray | slice) -> "UserBatch":
        return UserBatch(self.form, self.arrays[which], self.hashes[which], self.labels[which], self.parts[which])

    @classmethod
    def joined(cls, batches: Sequence["UserBatch"]) -> "UserBatch":
        """Returns the samples of these batches as one."""
        columns = ("arrays", "hashes", "labels", "parts")
        arrays = [np.concatenate([getattr(batch, column) for batch in batches]) for column in columns]
        is_uniform = len({batch.form for batch in batches}) == 1
        return cls(batches[0].form if is_uniform else "floats", *arrays)

    @property
    def has_images(self) -> bool:
        """Whether it is N×C×H×W. A user's tensors come without a kind of sample, so only their shape can tell."""
        return self.arrays.ndim == 4

    @property
    def were_uint8(self) -> bool:
        return self.has_images and self.form != "floats"

    def probes(self) -> np.ndarray:
        """Returns a copy of the first few inputs."""
        return self.arrays[:PROBES].copy()

    def without_arrays(self) -> "UserBatch":
        """Returns what is known about the samples, which takes little memory."""
        return dataclasses.replace(self, arrays=np.empty(len(self), np.float32))

    def as_samples(self, role: str, first: int = 0) -> Samples:
        """Returns them as the engine takes them. `first` is the number of the first in the role's data."""
        ids = np.array([f"{role} sample {first + row}" for row in range(len(self))], dtype=object)
        groups = self.hashes
        if len(self) and NO_PART not in self.parts:
            _, parts = np.unique(self.parts, return_inverse=True)
            groups = joined_groups(parts, self.hashes, pairs=np.empty((0, 2), np.int64))
        labels = np.where(self.labels == NOT_GIVEN, 0, self.labels)
        rows = np.arange(len(self))
        return Samples(self.arrays, rows, ids, self.hashes, labels, (), groups, columns={LABEL: self.labels})


NO_SAMPLES = UserBatch("floats", np.empty(0, np.float32), *np.empty((3, 0), np.int64))


@dataclass
class Reader:
    """Reads all the data of one fit alike. What it is not told, it takes from the first data that it reads.

    Attributes:
        spec: How pictures and sentences are decoded.
        input_for: Gives the `spec` for pictures, from the height and width of the first.
        classes: The names that labels stand for. Data with the same names in another order is renumbered.
        token_width: The most tokens of a sample. None if the model takes none.
        tokenizer: Turns a list of sentences into tokens, for such a model.
        aliases: Other names for the `classes`, in their order, which the training data or the holdout has.
        training_draw: Which samples of a torch data set the training data was.
    """

    spec: Input | None
    input_for: Callable[[int, int], Input] | None = None
    classes: tuple[str, ...] = ()
    token_width: int | None = None
    tokenizer: Callable[..., Any] | None = None
    aliases: tuple[str, ...] = ()
    training_draw: Draw | None = None

    def batches(self, data: Any, role: str, needs_labels: bool = False) -> Iterator[UserBatch]:
        """Yields the batches of one role. Labels of any form are accepted, unless the detector `needs_labels`."""
        given = open_data(data, role, needs_labels, self.spec.sample_kind if self.spec else None)
        if role in ("train", "holdout"):
            self.classes = self.classes or given.classes
            if not self.aliases and given.classes != self.classes and may_be_aliases(given.classes, self.classes):
                self.aliases = given.classes
        if role == "train":
            self.training_draw = Draw.of(data)
        for batch in given.batches:
            form, arrays, hashes = self._inputs(batch, given.are_files, role)
            labels = self._labels(batch, given, len(arrays), role, needs_labels)
            parts = np.full(len(arrays), NO_PART) if batch.parts is None else batch.parts
            yield UserBatch(form, arrays, hashes, labels, parts)

    def numbers_logits(self, count: int) -> bool:
        """Returns whether labels are the places of so many logits. Data with fewer classes has numbers of its own."""
        return not 0 < len(self.classes) < count

    def repeats_training(self, data: Any) -> bool:
        """Returns whether it draws training samples again. After a random transform, their values do not show that."""
        return bool(self.training_draw and self.training_draw.is_repeated_by(Draw.of(data)))

    def _labels(self, batch: GivenBatch, data: GivenData, count: int, role: str, needs_labels: bool) -> np.ndarray:
        try:
            labels = class_numbers(None if role == "outliers" else batch.labels, count, role)
        except InputError:
            if needs_labels:
                raise
            return np.full(count, UNLABELLED)
        if data.classes in ((), self.classes, self.aliases) or NOT_GIVEN in labels:
            return labels
        for known in (self.classes, self.aliases):
            places = places_of(data.classes, known)
            if places is not None and (labels < len(places)).all():
                return places[labels]
        return labels if needs_labels or role == "train" else np.full(count, UNLABELLED)

    def _inputs(self, batch: GivenBatch, are_files: bool, role: str) -> tuple[Form, np.ndarray, np.ndarray]:
        """Returns the form of the batch's inputs, their arrays and their hashes."""
        inputs = batch.inputs
        if self.tokenizer and is_list_of_items(inputs) and isinstance(inputs[0], str):
            inputs = self._tokenized(inputs, self.tokenizer)
        if is_list_of_items(inputs) or are_files:
            stored, spec = self._decoded(inputs, batch.names, role)
            arrays = spec.sample_kind.batch(torch.from_numpy(stored), spec.shape).numpy()
            return "decoded", arrays, content_hashes(stored)
        form, arrays = self._arrays(inputs, role)
        return form, arrays, content_hashes(arrays)

    def _tokenized(self, sentences: Sequence[str], tokenizer: Callable[..., Any]) -> Any:
        most = min(self.token_width or 0, getattr(tokenizer, "model_max_length", self.token_width or 0))
        return tokenizer(list(sentences), truncation=True, max_length=most)

    def _arrays(self, inputs: Any, role: str) -> tuple[Form, np.ndarray]:
        if isinstance(inputs, Mapping):
            return "tokens", self._tokens(inputs, role)
        if not isinstance(inputs, torch.Tensor | np.ndarray | list):
            raise InputError(f"a batch of inputs must be a tensor, not a {type(inputs).__name__}.")
        values = _stacked(inputs, role)
        if values.dtype in (np.int32, np.int64) and values.ndim == 2 and self.token_width:
            return "tokens", self._tokens({"input_ids": values}, role)
        return "uint8" if values.dtype == np.uint8 else "floats", as_floats(values)

    def _tokens(self, batch: Mapping[str, Any], role: str) -> np.ndarray:
        if not self.token_width:
            raise InputError(f"the {role} data has tokens, and there is no module of yours that embeds them.")
        return token_arrays(batch, self.token_width)

    def _decoded(self, items: Sequence[Any], names: Sequence[str], role: str) -> tuple[np.ndarray, Input]:
        """Returns pictures or sentences as their kind of sample stores them, and how they were decoded."""
        if isinstance(items[0], str) and not (self.spec and self.spec.sample_kind.is_text):
            raise InputError(
                f"the {role} data has strings. For sentences, pass the model's `tokenizer`; for files, give them as "
                "pathlib.Path objects."
            )
        stored = []
        for item, name in itertools.zip_longest(items, names, fillvalue=f"a sample of the {role} data"):
            try:
                self.spec = self.spec or self._input_like(item)
                stored.append(decode_sample(item, self.spec))
            except (OSError, ValueError) as error:
                raise InputError(f"{name} cannot be read: {describe(error)}") from error
        assert self.spec
        return np.stack(stored), self.spec

    def _input_like(self, picture: Any) -> Input:
        width, height = preprocess.open_image(picture).size
        return self.input_for(height, width) if self.input_for else Input(size=(height, width))


def _stacked(inputs: Any, role: str) -> np.ndarray:
    """Returns a tensor, or a list with a tensor or a list for each sample, as one array."""
    if not isinstance(inputs, list):
        return as_numpy(inputs)
    try:
        return np.stack([as_numpy(sample) for sample in inputs])
    except ValueError as error:
        raise InputError(f"the {role} data must give tensors of one shape; add a transform.") from error
