"""A test set for a table that has too few bad parts: its good images, and a blemished copy of each."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from oodbench.data.folds.fold import TestSet
from oodbench.data.images import blemishes
from oodbench.data.parts.table_samples import with_images
from oodbench.data.sample_store import content_hash
from oodbench.data.samples import Samples
from oodbench.protocol.schema import Input
from oodbench.set_names import BLEMISHED


def with_blemishes(test: TestSet, inputs: Input, keep_folds: bool) -> TestSet:
    """Returns the good rows, and then a copy of each with a made-up defect.

    An image's pixels decide which defect it gets. With `keep_folds` its file does, so that `input` does not matter.
    """
    good = test[~test.is_ood]
    originals = good.samples
    seeds = originals.hashes
    if keep_folds:
        seeds = originals.groups + np.array([content_hash(name.encode()) for name in originals.ids], np.int64)
    images = _OriginalsAndCopies(originals, seeds.tolist())

    count = len(originals)
    twice = good[np.tile(np.arange(count), 2)]
    is_copy = np.repeat([False, True], count)
    ids = np.concatenate([originals.ids, originals.ids + BLEMISHED])
    samples = dataclasses.replace(twice.samples, ids=ids, labels=is_copy.astype(np.int64))
    as_they_are = Input(size=inputs.size, channels=inputs.channels)
    samples = with_images(samples, images, as_they_are, "made-up defects")
    defects = np.array([""] * count + [blemishes.kind_of(seed) for seed in images.seeds])
    return TestSet(samples, is_copy, defects=defects)


@dataclass
class _OriginalsAndCopies:
    """The good images, and then each again with its defect. They are made when they are read."""

    originals: Samples
    seeds: list[int]

    def __getitem__(self, index: int) -> np.ndarray:
        is_copy, position = divmod(index, len(self.originals))
        pixels = self.originals[position : position + 1].read()[0]
        if is_copy:
            pixels, _ = blemishes.blemish(pixels, self.seeds[position])
        return pixels.transpose(1, 2, 0)
