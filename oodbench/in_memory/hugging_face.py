"""A Hugging Face data set as a loader. It is known by its methods, so the package `datasets` is never imported."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from oodbench.data.sources.classes import number_classes
from oodbench.in_memory.class_labels import LABEL_KEYS


def is_hugging_face(data: Any) -> bool:
    """Returns whether it is a `Dataset` or an `IterableDataset` of that package."""
    return hasattr(data, "column_names") and hasattr(data, "features") and hasattr(data, "iter")


@dataclass(frozen=True)
class HuggingFaceData:
    """Finds the columns of a data set by their types, whatever they are called."""

    dataset: Any

    def batches(self, size: int) -> Iterator[dict[str, Any]]:
        """Yields the rows after the set's own format and transform, with the usual names for their columns."""
        found = {"image": self._only_column("Image"), "text": self._text_column}
        for batch in self.dataset.iter(size):
            named = dict(batch)
            for key, column in found.items():
                if column in batch:
                    named.setdefault(key, batch[column])
            if self._label_column in batch:
                named["label"] = self._numbered(batch[self._label_column])
            yield named

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        """The names that its labels stand for. Labels that are text are numbered in alphabetical order."""
        feature = self._features.get(self._label_column)
        if _is_text(feature) and hasattr(self.dataset, "unique"):
            names = [name for name in self.dataset.unique(self._label_column) if name is not None]
            return tuple(number_classes(names)[1])
        return tuple(getattr(feature, "names", ()))

    @property
    def _features(self) -> Mapping[Any, Any]:
        return self.dataset.features or {}  # a stream may not know them

    @property
    def _label_column(self) -> str | None:
        return next((key for key in LABEL_KEYS if key in self._features), None) or self._only_column("ClassLabel")

    @property
    def _text_column(self) -> str | None:
        names = [name for name, feature in self._features.items() if _is_text(feature) and name != self._label_column]
        return names[0] if len(names) == 1 else None

    def _only_column(self, feature_type: str) -> str | None:
        names = [name for name, feature in self._features.items() if type(feature).__name__ == feature_type]
        return names[0] if len(names) == 1 else None

    def _numbered(self, labels: Any) -> Any:
        numbers = {name: number for number, name in enumerate(self.classes)}
        if not numbers or not isinstance(labels[0], str):
            return labels
        return [numbers.get(label, label) for label in labels]


def _is_text(feature: Any) -> bool:
    return getattr(feature, "dtype", None) in ("string", "large_string")
