"""Vectors as a kind of sample."""

import functools
import itertools
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from oodbench.contract.dataset import Records
from oodbench.contract.kinds import SampleKind
from oodbench.data.sources.tables import normalise
from oodbench.data.vectors import choice
from oodbench.data.vectors.array_files import ArrayFile
from oodbench.data.vectors.column_file import FIRST_ROWS, ColumnFile
from oodbench.data.vectors.formats import open_columns
from oodbench.data.vectors.leaks import refuse_labels_and_ids
from oodbench.data.vectors.rows import FaultyRow, Rows, records_of
from oodbench.errors import InputError, describe, suggest

BACKBONE = "stored"  # which hands the features and logits on to detectors
_LABELS = ["label", "labels"]
_IDS = ["id", "ids"]
_SHOWN_COLUMNS = 12  # in a preview
_SHOWN_VALUES = 4  # of a column of vectors there
_NOTED_COLUMNS = 40

Names = list[str | int] | str | int | None  # of columns, as a protocol gives them
Finders = Mapping[str, Callable[[], Records]]


@dataclass
class Vectors(SampleKind):
    """A sample is a row's features followed by its logits, as float32. Either may be missing.

    Attributes:
        features: The columns, or the array. By default `features`, the only one of vectors, or all those of numbers.
        logits: Likewise. By default `logits`, or `logit_0`, `logit_1` and so on.
        label: The column of classes. By default `label` or `labels`.
        id: The column of the samples' names. By default `id` or `ids`.
        ignore: Columns that are no features.
        keep: Columns that are features, though they look like labels or ids.
        header: Whether a spreadsheet's first row has the names, if it holds numbers.
        standardise: Whether to scale each feature by its training mean and deviation. By default, for tables.
        head: A file with the weight and the bias of the layer that turns the features into the logits.
        widths: Filled in by a run: the number of values in each chosen column that has more than one.
        origins: Filled in by a run: what is subtracted from some features, by their positions.
    """

    features: Names = None
    logits: Names = None
    label: str | int | None = None
    id: str | int | None = None
    ignore: Names = None
    keep: Names = None
    header: bool | None = None
    standardise: bool | None = None
    head: str | None = None
    widths: dict[str, int] | None = None
    origins: dict[int, float] | None = None

    def __post_init__(self) -> None:
        named = [name for key in ("features", "logits", "label", "id", "ignore") for name in _names(getattr(self, key))]
        if len(set(named)) < len(named):
            raise ValueError(f"the column '{max(named, key=named.count)}' is named twice")
        if self.standardise and self.head:
            raise ValueError("a head takes the features as they are, so `standardise` cannot stand beside it")

    @functools.cached_property
    def _columns(self) -> dict[str, int]:
        """The width of each column of a sample, in order. Empty until `defaults` has chosen them."""
        if self.widths is None:
            return {}
        return {name: self.widths.get(name, 1) for name in [*_names(self.features), *_names(self.logits)]}

    @functools.cached_property
    def _feature_widths(self) -> dict[str, int]:
        return {name: self._columns[name] for name in _names(self.features)}

    @functools.cached_property
    def _width(self) -> int:
        return sum(self._columns.values())

    @functools.cached_property
    def _origin(self) -> np.ndarray:
        return np.array([(self.origins or {}).get(position, 0.0) for position in range(self._width)])

    def input_shape(self, spec: Any) -> tuple[int, ...]:
        return (self._width,)

    def read(self, path: Path, encoding: str | None) -> Records | None:
        array_name = choice.LOGITS if self.features == [] else choice.FEATURES
        try:
            file = open_columns(path, encoding, self.header, array_name)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} cannot be read: {describe(error)}") from error
        if file is None:
            return None
        if not self._columns:
            return Records(Rows(file, {}))
        return records_of(file, self._columns, self._labels, self._ids, _names(self.ignore))

    @property
    def _labels(self) -> list[str]:
        return _names(self.label) or [name for name in _LABELS if name not in self._otherwise_named]

    @property
    def _ids(self) -> list[str]:
        return _names(self.id) or [name for name in _IDS if name not in self._otherwise_named]

    @property
    def _otherwise_named(self) -> list[str]:
        keys = (self.features, self.logits, self.label, self.id, self.ignore, self.keep)
        return [name for value in keys for name in _names(value)]

    def decode(self, item: Any, spec: Any) -> np.ndarray:
        if isinstance(item, FaultyRow):
            raise InputError(item.reason)
        has_names = hasattr(item, "keys")  # a mapping, or a data frame's row
        vector = np.asarray(self._in_order(item) if has_names else item)
        if vector.shape != (self._width,):
            raise InputError(f"it has the shape {vector.shape}, and a sample is a vector of {self._width:,} numbers")
        return vector - self._origin if self.origins else vector

    def _in_order(self, row: Mapping[Any, Any]) -> np.ndarray:
        """Returns the vector of a row that is given by the names of its columns."""
        values = {normalise(str(name)): value for name, value in row.items()}
        missing = [name for name in self._columns if name not in values]
        if missing:
            raise InputError(f"it has no '{missing[0]}'")
        return np.concatenate([np.asarray(values[name], np.float64).ravel() for name in self._columns])

    def preview(self, item: Any, spec: Any) -> str:
        vector = np.asarray(item) * 1.0  # a float32 stays one
        logits = vector[sum(self._feature_widths.values()) :]
        lines = [_prediction(logits)] if len(logits) else []
        start = 0
        for name, width in itertools.islice(self._feature_widths.items(), _SHOWN_COLUMNS):
            lines.append(f"{name}: {_shown(vector[start : start + width])}")
            start += width
        if len(self._feature_widths) > _SHOWN_COLUMNS:
            lines.append(f"and {len(self._feature_widths) - _SHOWN_COLUMNS:,} more")
        return "\n".join(lines)

    def notes(self) -> list[str]:
        features = _names(self.features)
        note = f"The features are {self._listed(features)}{', standardised' if self.standardise else ''}."
        sentences = [note] if features else []
        if self.logits:
            sentences.append(f"The logits are {self._listed(_names(self.logits))}.")
        if self.ignore:
            sentences.append(f"Left out: {self._listed(_names(self.ignore))}.")
        return [" ".join(sentences)]

    def _listed(self, names: list[str]) -> str:
        widths = self.widths or {}
        shown = [f"'{name}' ({widths[name]:,} values)" if name in widths else f"'{name}'" for name in names]
        if len(shown) > _NOTED_COLUMNS:  # labels and ids tend to stand at either end
            half = _NOTED_COLUMNS // 2
            shown = [*shown[:half], f"{len(shown) - _NOTED_COLUMNS:,} more", *shown[-half:]]
        return ", ".join(shown)

    def defaults(self, spec: Any, sources: Finders, backbones: Collection[str]) -> tuple[dict, dict]:
        if self.widths is not None:  # a stored run's protocol
            return dict(spec.params), {}
        if not sources:
            raise InputError("data.table lists images. Give vectors as data.train, data.test and data.ood.")
        file = _file_of(sources.get("train", sources["test"])())
        self._require_named_columns(file, sources)
        features, logits = self._choose_columns(file, sources)
        widths = {name: choice.width_of(file, name) for name in [*features, *logits]}
        choice.refuse_probabilities(file, logits)

        is_handed_on = not backbones or BACKBONE in backbones
        if not is_handed_on and (self.head or self.standardise):
            raise InputError(f"input.params: `head` and `standardise` need `use: {BACKBONE}` among the `backbones`.")
        standardise = self.standardise
        if standardise is None:
            is_a_models_output = bool(logits or self.head)
            standardise = is_handed_on and not is_a_models_output and choice.is_a_table(file, features)
        may_shift = standardise and set(backbones) <= {BACKBONE}  # any other backbone must get the values as they are
        feature_widths = {name: widths[name] for name in features}
        used = {"", *widths, *self._labels, *self._ids}
        known = dict.fromkeys([*file.names, *_names(self.ignore)])
        params = {key: value for key, value in (spec.params or {}).items() if key != "head"} | {
            "features": features,
            "logits": logits,
            "ignore": [name for name in known if name not in used],
            "standardise": standardise,
            "widths": {name: width for name, width in widths.items() if width > 1},
            "origins": choice.origins(file, feature_widths) if may_shift else {},
        }
        backbone = {
            "use": BACKBONE,
            "features": sum(feature_widths.values()),
            "logits": sum(widths[name] for name in logits),
            "standardise": standardise,
        }
        if self.head:
            backbone["head_weights"] = spec.params["head"]  # which knows the folder of its protocol
        return params, backbone

    def _require_named_columns(self, file: ColumnFile, sources: Finders) -> None:
        """Refuses a misspelt name. A label, an id or a column to ignore need only be in one of the files."""
        for key in ("features", "logits", "keep", "label", "id", "ignore"):
            for name in _names(getattr(self, key)):
                others = _files_of(sources, "") if key in ("label", "id", "ignore") else ()
                if name not in file.names and not any(name in other.names for other in others):
                    advice = suggest(name, filter(None, file.names))
                    raise InputError(f"input.params.{key}: {file.path} has no column '{name}'. {advice}")

    def _choose_columns(self, file: ColumnFile, sources: Finders) -> tuple[list[str], list[str]]:
        """Returns the columns of the features, and those of the logits."""
        features = _names(self.features)
        taken = {*features, *self._labels, *self._ids, *_names(self.ignore)}
        named_like_logits = choice.choose_logits(file, taken) if not self.logits else []
        logits = named_like_logits if self.logits is None else _names(self.logits)
        if self.features is None:
            features = choice.choose_features(file, {*taken, *logits, *named_like_logits})
            unconfirmed = [name for name in features if name not in _names(self.keep)]
            label = next((name for name in self._labels if name in file.names), None)
            refuse_labels_and_ids(file, unconfirmed, label, _files_of(sources, "ood."))
        if not features and not logits:
            raise InputError(f"{file.path} has no column of numbers to use. It has: {', '.join(file.names) or 'none'}.")
        return features, logits


def _names(given: Names) -> list[str]:
    if given is None:
        return []
    return [normalise(str(name)) for name in (given if isinstance(given, list) else [given])]


def _file_of(records: Records) -> ColumnFile:
    """Returns the file that holds the records; for a plugin's data set or format, its first items as one array."""
    if isinstance(records.items, Rows):
        return records.items.file
    first = [records.items[position] for position in range(len(records.items))[FIRST_ROWS]]
    if not first or np.ndim(first[0]) != 1:
        raise InputError("input.kind is vectors, and the training samples are not. Give a .npz, Parquet or CSV file.")
    return ArrayFile(Path("the training samples"), [], {choice.FEATURES: np.array(first)})


def _files_of(sources: Finders, prefix: str) -> Iterator[ColumnFile]:
    """Yields the files of the sources whose keys start so. What is wrong with one is reported when it is loaded."""
    for key, find in sources.items():
        if key.startswith(prefix):
            with suppress(InputError):
                yield _file_of(find())


def _shown(values: np.ndarray) -> str:
    if len(values) == 1:
        return f"{values[0]:.{9 if values.dtype == np.float64 else 7}g}"
    first = ", ".join(f"{value:.3g}" for value in values[:_SHOWN_VALUES])
    return f"{first}, … (norm {np.linalg.norm(values):.3g})" if len(values) > _SHOWN_VALUES else first


def _prediction(logits: np.ndarray) -> str:
    if len(logits) == 1:
        return f"logit: {logits[0]:.3g}"
    return f"top logit: {logits.max():.3g} at position {logits.argmax()} ({softmax(logits).max():.0%})"
