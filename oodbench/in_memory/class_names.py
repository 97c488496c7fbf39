"""Finds the names of the classes in a user's model and data, and matches two lists of them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from oodbench.data.sources.tables import normalise


def names_in_model(module: Any) -> tuple[str, ...]:
    """Returns the names in the configuration of a Hugging Face model, unless they are its placeholders."""
    by_number = getattr(getattr(module, "config", None), "id2label", None) or {}
    names = tuple(str(by_number[number]) for number in sorted(by_number))
    return () if all(re.fullmatch(r"LABEL_\d+", name) for name in names) else names


def names_in_dataset(data: Any) -> tuple[str, ...]:
    """Returns the `classes` of a torchvision data set, also from inside a loader or a subset."""
    while not hasattr(data, "classes") and hasattr(data, "dataset"):
        data = data.dataset
    names = getattr(data, "classes", ())
    if getattr(data, "target_transform", None) or not isinstance(names, list | tuple):
        return ()
    return tuple(name[0] if isinstance(name, tuple) else str(name) for name in names)  # ImageNet's have synonyms


def may_be_aliases(names: Sequence[str], known: Sequence[str]) -> bool:
    """Returns whether they may be other words for the known names: as many, and none at another one's place."""
    spelt = [normalise(name) for name in known]
    if len(names) != len(known):
        return False
    return all(name == own or name not in spelt for name, own in zip(map(normalise, names), spelt, strict=True))


def places_of(names: Sequence[str], known: Sequence[str]) -> np.ndarray | None:
    """Returns the place of each name among the known ones, or None unless all have exactly one."""
    spelt = [normalise(name) for name in known]
    if not names or any(spelt.count(normalise(name)) != 1 for name in names):
        return None
    return np.array([spelt.index(normalise(name)) for name in names])
