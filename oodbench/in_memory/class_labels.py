"""Reads the labels of a user's batch, in whatever form they come, as class numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from oodbench.errors import InputError, describe

LABEL_KEYS = ("label", "labels", "target", "targets", "y", "cls")
UNLABELLED = -1  # of a sample whose label names no class
NOT_GIVEN = -2  # of a sample that came without a label
_MOST_CLASSES = 1_000_000  # a larger label is an identifier or a measurement
_SOFT_LABEL_TOLERANCE = 0.01  # by which the probabilities of a soft label may miss a sum of 1


def class_numbers(given: Any, count: int, role: str) -> np.ndarray:
    """Returns a class number for each sample: as given, or the likeliest class of a one-hot or soft label."""
    if given is None:
        return np.full(count, NOT_GIVEN)
    if isinstance(given, Mapping):
        return class_numbers(_entry_with_the_class(given, role), count, role)
    labels = _as_numbers(given, role)
    if labels.ndim == 2 and len(labels) == count and labels.shape[1] > 1:
        return _likeliest_classes(labels, role)
    are_classes = (labels >= 0) & (labels < _MOST_CLASSES) & (labels == labels.round())
    if labels.size != count or not are_classes.all():
        raise InputError(f"the {role} data needs one class number from 0 up for each of a batch's {count} samples.")
    return labels.reshape(count).astype(np.int64)


def _entry_with_the_class(labels: Mapping[str, Any], role: str) -> Any:
    for key in LABEL_KEYS:
        if key in labels:
            return labels[key]
    if len(labels) != 1:
        raise InputError(f"the labels of the {role} data have several keys. Call the one with the class 'label'.")
    return next(iter(labels.values()))


def _likeliest_classes(vectors: np.ndarray, role: str) -> np.ndarray:
    if (vectors < 0).any() or not np.allclose(vectors.sum(1), 1, atol=_SOFT_LABEL_TOLERANCE):
        raise InputError(
            f"this detector learns from one class for each sample, and some in the {role} data have several or "
            "none. Give class numbers, or choose a detector that reads no labels, such as knn."
        )
    return vectors.argmax(1)


def _as_numbers(given: Any, role: str) -> np.ndarray:
    try:
        if isinstance(given, list | tuple) and given and all(getattr(item, "ndim", 0) == 1 for item in given):
            given = torch.stack([torch.as_tensor(item) for item in given], dim=1)  # how a loader collates lists
        return torch.as_tensor(given).detach().cpu().double().numpy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the labels of the {role} data must be class numbers ({describe(error)}).") from error
