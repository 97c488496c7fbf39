"""Tells which of a bundle's variants a frame shows, by the nearest of the good frames that it was fitted on."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file

from oodbench.data.samples import Samples
from oodbench.files.arrays import write_arrays
from oodbench.line.judging.looks import COLOURS, describe_look
from oodbench.set_names import VARIANT

LOOKS_FILE = "variants.safetensors"
FRAMES = 200  # of each variant, at most
LEAST_DEVIATION = 0.03  # of a logarithm. Steadier measures would let a slight change of light decide
FURTHER = 2  # than the good frames of a variant lie from each other, by this factor, a frame is not of that variant
LEAST_LIMIT = 1
LEAST_COLOUR_LIMIT = 0.08  # of white. JPEG, or a slight change of light, moves a colour by less
USUAL = 0.98  # the quantile of those distances, so that a frame with the wrong name does not widen the limit
ABOUT_AS_NEAR = 1.2  # as the nearest variant, as a factor
OFTEN = 0.1  # the share of a variant's frames that must be nearest to another one, for the two to count as alike


@dataclass(frozen=True)
class Recogniser:
    """The looks of good frames. A distance is the mean difference between two looks, in usual deviations.

    The strongest colours have a limit of their own, since a mean over many measures would hide a change in them alone.
    """

    names: Sequence[str]  # of the variants, sorted
    looks: np.ndarray
    variants: np.ndarray  # of each look, into `names`
    deviations: np.ndarray  # of each measure but the strongest colours, within a variant
    limits: np.ndarray  # of each variant: the distance beyond which a frame is not of it
    colour_limits: np.ndarray  # of each variant: the same for the largest difference in those colours
    is_alike: np.ndarray  # for each two variants, whether frames that are nearest to the first are often of the second

    @classmethod
    def read(cls, folder: Path, names: Sequence[str]) -> Self:
        """Returns the one in a bundle's folder."""
        return cls(sorted(names), **load_file(folder / LOOKS_FILE))

    def write(self, folder: Path) -> None:
        arrays = {name: array for name, array in vars(self).items() if name != "names"}
        write_arrays(folder / LOOKS_FILE, arrays, {})

    def with_frames(self, good: Samples) -> Self:
        """Returns one that knows these frames too, each as its variant."""
        if not len(good):
            return self
        looks, variants = _looks_and_variants(good, self.names)
        return dataclasses.replace(
            self, looks=np.vstack([self.looks, *looks]), variants=np.append(self.variants, variants)
        )

    def distances(self, look: np.ndarray, is_compared: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Returns for each variant the distance to its nearest frame, among those that are compared.

        A frame whose colours lie beyond a variant's limit is at least as far beyond that variant's limit of distance.
        """
        distances, in_colour = self.nearest(look, is_compared)
        is_other_colour = in_colour > self.colour_limits
        by_colour = np.divide(in_colour, self.colour_limits, out=np.zeros(len(self.names)), where=is_other_colour)
        return np.maximum(distances, by_colour * self.limits)

    def nearest(self, look: np.ndarray, is_compared: np.ndarray | slice) -> np.ndarray:
        """Returns two rows: each variant's least distance without the strongest colours, and its least in them."""
        differences = np.abs(self.looks[is_compared] - look)
        to_frames = (differences[:, :-COLOURS] / self.deviations).mean(axis=1)
        in_colour = differences[:, -COLOURS:].max(axis=1)
        nearest = np.full((len(self.names), 2), np.inf)
        np.minimum.at(nearest, self.variants[is_compared], np.column_stack([to_frames, in_colour]))
        return nearest.T

    def fits(self, distances: np.ndarray, name: str) -> bool:
        """Returns whether a frame at these distances may be of this variant."""
        position = self.names.index(name)
        return bool(distances[position] <= self.limits[position])

    def are_unlike_their_variants(self, samples: Samples) -> np.ndarray:
        """Returns for each sample whether its frame lies beyond the limit of the variant that it is said to be."""
        looks, variants = _looks_and_variants(samples, self.names)
        distances = [self.distances(look)[variant] for look, variant in zip(looks, variants, strict=True)]
        return np.array(distances) > self.limits[variants]

    def choose(self, distances: np.ndarray, thresholds: Mapping[str, float]) -> str | None:
        """Returns the variant of a frame at these distances, or None if it looks like none.

        Among variants that it resembles about equally, it gets the lowest threshold, so that no defect passes for it.
        The nearest is always among those, since a defect may take a frame beyond its own variant's limit.
        """
        nearest = int(distances.argmin())
        is_near = (distances <= ABOUT_AS_NEAR * distances[nearest]) | self.is_alike[nearest]
        resembled = list(itertools.compress(self.names, is_near & (distances <= self.limits)))
        if not resembled:
            return None
        return min([*resembled, self.names[nearest]], key=lambda name: thresholds.get(name, -np.inf))


def fit_recogniser(good: Sequence[Samples], names: Sequence[str]) -> tuple[Recogniser, np.ndarray]:
    """Fits on sets of good samples. Also returns each frame's `distances` from the frames of all other parts."""
    chosen = _at_most_so_many_of_each(good)
    groups = np.concatenate([samples.groups for samples in chosen])
    described = [_looks_and_variants(samples, names) for samples in chosen]
    looks = np.array([look for own, _ in described for look in own])
    variants = np.concatenate([own for _, own in described])

    medians = {variant: np.median(looks[variants == variant], axis=0) for variant in np.unique(variants)}
    differences = looks - np.array([medians[variant] for variant in variants])
    deviations = np.maximum(np.abs(differences[:, :-COLOURS]).mean(axis=0), LEAST_DEVIATION)
    limits = np.full(len(names), LEAST_LIMIT, float)
    colour_limits = np.full(len(names), LEAST_COLOUR_LIMIT)
    is_alike = np.eye(len(names), dtype=bool)
    recogniser = Recogniser(names, looks, variants, deviations, limits, colour_limits, is_alike)

    with_other_parts = [(look, groups != group) for look, group in zip(looks, groups, strict=True)]
    nearest = np.array([recogniser.nearest(*compared) for compared in with_other_parts])
    of_several_parts = [variant for variant in medians if len(set(groups[variants == variant])) > 1]
    for variant in of_several_parts:
        usual, usual_in_colour = np.quantile(nearest[variants == variant, :, variant], USUAL, axis=0, method="lower")
        limits[variant] = max(FURTHER * usual, LEAST_LIMIT)
        colour_limits[variant] = max(FURTHER * usual_in_colour, LEAST_COLOUR_LIMIT)

    distances = np.array([recogniser.distances(*compared) for compared in with_other_parts])
    for variant in of_several_parts:
        own = distances[variants == variant]
        is_alike[:, variant] |= np.bincount(own.argmin(axis=1), minlength=len(names)) >= OFTEN * len(own)
    return recogniser, distances


def _at_most_so_many_of_each(sets: Sequence[Samples]) -> list[Samples]:
    """Returns the sets with up to `FRAMES` of each variant, evenly spaced."""
    variants = np.concatenate([samples.columns[VARIANT] for samples in sets])
    is_chosen = np.zeros(len(variants), bool)
    for name in np.unique(variants):
        rows = np.flatnonzero(variants == name)
        is_chosen[rows[np.linspace(0, len(rows) - 1, FRAMES).round().astype(int)]] = True
    ends = np.cumsum([len(samples) for samples in sets])
    return [samples[own] for samples, own in zip(sets, np.split(is_chosen, ends[:-1]), strict=True)]


def _looks_and_variants(samples: Samples, names: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns the look of each sample's whole frame, and the position of its variant among the names."""
    frames = samples.details.scenes if samples.details and samples.details.scenes else samples
    looks = [describe_look(frames[row : row + 1].read()[0]) for row in range(len(frames))]
    return looks, np.searchsorted(names, samples.columns[VARIANT])
