"""Slices: shares of one source that can play different roles, because no sample is in two of them."""

import dataclasses

import numpy as np

from oodbench.cache import keys
from oodbench.contract.dataset import Records
from oodbench.data.parts.source_parts import with_views_joined
from oodbench.errors import InputError, describe
from oodbench.protocol.schema import Source


def in_slice(records: Records, labels: np.ndarray, source: Source, seed: int) -> np.ndarray:
    """Returns for each sample of the whole source whether it lies in the source's `slice`."""
    if source.slice is None:
        return np.ones(len(labels), bool)
    everything = np.arange(len(labels))
    try:  # by each item's own bytes, so that the order in a container does not count
        contents = keys.items(dataclasses.replace(records, files=()), everything)
    except OSError as error:
        raise InputError(f"{source.label} cannot be read: {describe(error)}") from error
    contents = with_views_joined(contents, records, everything, source)
    start, stop = source.slice
    positions = _positions(contents, labels, seed)
    return (start <= positions) & (positions < stop)


def _positions(contents: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Spreads each class evenly from 0 to 1, in a seeded order. Samples with one content get one position."""
    distinct, first, content_of = np.unique(contents, return_index=True, return_inverse=True)
    random = np.random.default_rng(seed)
    order = random.permutation(len(distinct))
    labels_in_order = labels[first][order]
    positions = np.empty(len(distinct))
    classes = random.permutation(np.unique(labels_in_order))
    for number, label in enumerate(classes):
        members = order[labels_in_order == label]
        offset = (number + 0.5) / len(classes)  # so that classes of one or two samples also reach a narrow slice
        positions[members] = (np.arange(len(members)) + offset) / len(members)
    return positions[content_of]
