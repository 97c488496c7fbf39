"""A table of labelled parts, as samples."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oodbench.contract.dataset import Records
from oodbench.data.folds.splits import TestSet
from oodbench.data.images import blemishes, similar
from oodbench.data.images.framing import IGNORED
from oodbench.data.images.image_files import upright_size
from oodbench.data.images.preprocess import Region
from oodbench.data.labels.boxes import WHOLE
from oodbench.data.labels.rows import Labels
from oodbench.data.parts.feature_rules import FeatureRules
from oodbench.data.parts.spelling import placeholder_notes
from oodbench.data.pixels import Pixels, content_hash
from oodbench.data.samples import Details, Samples, joined_groups
from oodbench.protocol.schema import READING_KEYS, Input, LabelTable

THUMBNAIL = 128  # pixels


@dataclass
class Parts:
    """Every row of a table, with label 1 for bad."""

    labels: Labels
    spec: LabelTable
    inputs: Input
    keep_folds: bool = False  # groups are numbered by their files, and not by their pixels

    @functools.cached_property
    def whole(self) -> Samples:
        """Each row's whole image, with the group that its name, its copies and its near-duplicates give it."""
        samples = self._images
        named = self.labels.indices("group") if "group" in self.labels.columns else samples.rows
        pairs = self.alike
        if not self.spec.join_similar:
            apart = pairs[named[pairs[:, 0]] != named[pairs[:, 1]]]
            pairs = similar.CopyFinder(self.labels.files, self.inputs).copies(apart)
        return dataclasses.replace(samples, groups=joined_groups(named, samples.groups, pairs))

    @functools.cached_property
    def alike(self) -> np.ndarray:
        """Pairs of rows whose images are near-duplicates. None are looked for with `join_similar: false`."""
        if self.spec.join_similar is False:
            return np.empty((0, 2), np.int64)
        return similar.near_duplicates(self._decoded(thumbnails_of(self.inputs)) if self.keep_folds else self._images)

    @functools.cached_property
    def across_split(self) -> np.ndarray:
        """For each row, whether it must be left out so that no part is on both sides of the table's split.

        Such a part loses its tested rows. If one of those is bad, it loses its training rows instead.
        """
        groups = self.whole.groups
        if "split" not in self.labels.columns:
            return np.zeros(len(groups), bool)
        is_tested = self.labels.columns["split"] == "test"
        on_both_sides = np.isin(groups, np.intersect1d(groups[is_tested], groups[~is_tested]))
        has_tested_defect = np.isin(groups, groups[is_tested & self.labels.is_bad])
        return on_both_sides & np.where(has_tested_defect, ~is_tested, is_tested)

    @functools.cached_property
    def _images(self) -> Samples:
        return self._decoded(self.inputs.scene if self.spec.crops else self.inputs)

    def _decoded(self, inputs: Input) -> Samples:
        """Returns the rows' images, with a group for each distinct one."""
        labels = self.labels
        files, first, rows = np.unique(list(map(str, labels.files)), return_index=True, return_inverse=True)
        items = Records([Path(file) for file in files])
        pixels = Pixels(items, np.arange(len(files)), labels.ids[first], inputs, labels.table.path.name)
        images = pixels.file_hashes() if self.keep_folds else pixels.hashes
        is_bad = labels.is_bad.astype(np.int64)
        return Samples(
            pixels, rows, labels.ids, pixels.hashes[rows], is_bad, ("good", "bad"), images[rows], kind=pixels.kind
        )

    @functools.cached_property
    def pads(self) -> list[float]:
        """The share by which each row's box is widened."""
        rules = FeatureRules(self.spec.model_dump())
        return [rules.pad(feature) for feature in self.labels.columns.get("feature", [""] * len(self.labels.ids))]

    def about_joining(self) -> list[str]:
        """Returns a sentence if alike images have made fewer parts than the table names."""
        named = len(self.labels.names("group") or set(self.labels.files))
        joined = named - len(np.unique(self.whole.groups))
        kind = "near-duplicate" if self.spec.join_similar else "identical or re-saved"
        return [f"{kind} images join {joined} of the groups to others, and keep them in one fold."] if joined else []

    def notes(self) -> list[str]:
        notes = self.about_joining()
        if self.spec.group:
            notes += placeholder_notes(self.labels.table.text(self.spec.group))
        if len(across := self.labels.ids[self.across_split]):
            notes.append(f"left out {len(across):,} rows whose part is on both sides of the split, as {across[0]} is.")
        if len(bare := self.labels.without_mask()):
            notes.append(
                f"no mask is found for {len(bare):,} of the bad rows, such as {self.labels.ids[bare[0]]}. "
                "Those are left out of the pixel metrics."
            )
        return notes

    def as_labelled(self) -> TestSet:
        """Returns the rows cropped to the table's own boxes, if it asks for crops."""
        return self.cut(self.labels.boxes if self.spec.crops else None)

    def cut(self, boxes: np.ndarray | None) -> TestSet:
        """Returns the rows cropped to these N×4 boxes; with None, whole."""
        labels, samples, rows = self.labels, self.whole, np.arange(len(self.labels.ids))
        if boxes is not None:
            items = [Region(*row) for row in zip(labels.files, boxes.tolist(), self.pads, strict=True)]
            samples = _with_pixels(samples, items, self.inputs, "crops")
        if boxes is not None or self.spec.feature or self.spec.template:
            details = Details(
                labels.names("feature"),
                labels.names("template"),
                labels.indices("feature"),
                labels.indices("template"),
                np.tile(WHOLE, (len(rows), 1)) if boxes is None else boxes,
                None if boxes is None else self.whole,
            )
            samples = dataclasses.replace(samples, details=details)
        decoded_masks = defects = None
        if labels.masks:
            grey = self.inputs.once_read.model_copy(
                update={"channels": 1, "interpolation": "nearest", "exposure": "keep"}
            )
            decoded_masks = _with_pixels(self.whole, _Masks(self, boxes), grey, "masks")
        if "defect" in labels.columns:
            defects = np.where(labels.is_bad, [kind or "unnamed" for kind in labels.columns["defect"]], "")
        return TestSet(samples, labels.is_bad, decoded_masks, defects, labels.by())


def thumbnails_of(inputs: Input) -> Input:
    """Returns the input in which near-duplicates are looked for, whatever the size that detectors get."""
    return Input(size=THUMBNAIL, resize="stretch", **inputs.model_dump(include=set(READING_KEYS)))


def with_blemishes(test: TestSet, inputs: Input, keep_folds: bool = False) -> TestSet:
    """Returns the good rows, and a copy of each with a made-up defect. With `keep_folds`, its file decides which."""
    good = test.samples[~test.is_ood]
    count, seeds = len(good), good.hashes
    if keep_folds:
        seeds = good.groups + np.array([content_hash(name.encode()) for name in good.ids], np.int64)
    ids, rows = np.concatenate([good.ids, good.ids + "#blemished"]), np.arange(2 * count)
    as_they_are = Input(size=inputs.size, channels=inputs.channels)
    twice = dataclasses.replace(good[rows % count], ids=ids, labels=rows // count)
    samples = _with_pixels(twice, _Blemished(good, seeds.tolist()), as_they_are, "made-up defects")
    kinds = np.array([""] * count + [blemishes.kind_of(seed) for seed in seeds.tolist()])
    return TestSet(
        samples, rows >= count, None, kinds, None if test.by is None else test.by[~test.is_ood][rows % count]
    )


@dataclass
class _Blemished:
    """The good images, and then each again with its defect. They are made when they are read."""

    good: Samples
    seeds: list[int]

    def __getitem__(self, index: int) -> np.ndarray:
        is_copy, row = divmod(index, len(self.good))
        pixels = self.good[row : row + 1].read()[0]
        return (blemishes.blemish(pixels, self.seeds[row])[0] if is_copy else pixels).transpose(1, 2, 0)


def _with_pixels(samples: Samples, items: Any, inputs: Input, title: str) -> Samples:
    """Returns the same rows, with these items as their images."""
    rows = np.arange(len(samples))
    pixels = Pixels(Records(items), rows, samples.ids, inputs, title)
    return dataclasses.replace(samples, file=pixels, rows=rows, hashes=pixels.hashes)


@dataclass
class _Masks:
    """The rows' masks. A bad row that has none is ignored all over."""

    parts: Parts
    boxes: np.ndarray | None

    def __getitem__(self, index: int) -> np.ndarray | Region:
        labels = self.parts.labels
        if (mask := labels.mask(index)) is None:
            mask = np.full((1, 1), IGNORED, np.uint8) if labels.is_bad[index] else np.zeros((1, 1), bool)
        if self.parts.inputs.region or self.parts.inputs.ignore:  # those are in the pixels of the image
            size = upright_size(labels.files[index])
            mask = np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))
        return mask if self.boxes is None else Region(mask, self.boxes[index].tolist(), self.parts.pads[index])
