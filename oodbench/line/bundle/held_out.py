"""Held-out samples and their scores, and what a bundle keeps of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.data.samples import Samples
from oodbench.files.arrays import write_arrays
from oodbench.set_names import VARIANT
from oodbench.stats.thresholds.variants import by_variant

SCORES_FILE = "calibration.safetensors"
IMAGES_FILE = "held-out.safetensors"
KEPT_BYTES = {"good": 150_000_000, "bad": 50_000_000}  # of held-out pixels in a bundle that can be updated
KEPT_IMAGES = 1000  # good ones, and as many bad ones
_SELDOM_PASSED = 0.95  # the quantile of good images' hottest pixels at which a heat map counts as hot


@dataclass(frozen=True)
class KeptImages:
    """Held-out images as the detector sees them. After an update they set the threshold again."""

    pixels: np.ndarray
    groups: np.ndarray
    variants: np.ndarray | None  # into the sorted names of the bundle's variants, if it has any


def write_scores(
    folder: Path,
    good: CalibrationScores,
    bad: CalibrationScores,
    seen: np.ndarray | None,
    defects: Mapping[str, np.ndarray],
) -> None:
    """Stores the held-out scores.

    Args:
        folder: The bundle's.
        good: The good samples that set the threshold.
        bad: The bad ones beside them.
        seen: The hashes of the images that the fit or the threshold depend on, if they are known.
        defects: By variant, the scores of other bad samples, such as a test set's, for when `bad` has none.
    """
    arrays = {_key("defects", variant): np.sort(scores) for variant, scores in defects.items()}
    for label, held_out in (("good", good), ("bad", bad)):
        for variant, own in {"": held_out, **by_variant(held_out)}.items():
            arrays[_key(label, variant)] = np.sort(own.scores)
    if seen is not None:
        arrays["seen"] = np.unique(seen)
    write_arrays(folder / SCORES_FILE, arrays, {})


def _key(label: str, variant: str) -> str:
    return f"{label}/{variant}" if variant else label


def add_seen(folder: Path, hashes: np.ndarray) -> None:
    """Adds to the hashes of the images that the bundle knows, and leaves its scores as they are."""
    arrays = load_file(folder / SCORES_FILE)
    if "seen" in arrays:
        write_arrays(folder / SCORES_FILE, arrays | {"seen": np.union1d(arrays["seen"], hashes)}, {})


def read_scores(folder: Path, variant: str = "") -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the sorted scores of the good samples, all or of one variant, and `seen` if the bundle has it."""
    arrays = load_file(folder / SCORES_FILE)
    return arrays[_key("good", variant)], arrays.get("seen")


def read_defect_scores(folder: Path, variant: str = "") -> np.ndarray:
    """Returns the scores of the bad samples that the bundle knows of. There may be none."""
    arrays = load_file(folder / SCORES_FILE)
    bad = arrays.get(_key("bad", variant), np.empty(0))
    return bad if len(bad) else arrays.get(_key("defects", variant), bad)


def keep_images(folder: Path, good: CalibrationScores, bad: CalibrationScores, variants: Sequence[str]) -> int:
    """Stores as many whole good and bad parts as the limits allow, and returns the number of images."""
    arrays = {}
    count = 0
    for label, held_out in (("good", good), ("bad", bad)):
        chosen = _within_limits(held_out.sets, KEPT_BYTES[label])
        if chosen:
            arrays[f"{label}_pixels"] = np.concatenate([samples.read() for samples in chosen])
            arrays[f"{label}_groups"] = np.concatenate([samples.groups for samples in chosen])
            if variants:
                names = np.concatenate([samples.columns[VARIANT] for samples in chosen])
                arrays[f"{label}_variants"] = np.searchsorted(sorted(variants), names)
            count += sum(map(len, chosen))
    write_arrays(folder / IMAGES_FILE, arrays, {})
    return count


def _within_limits(sets: Sequence[Samples], most_bytes: int) -> list[Samples]:
    """Returns as many whole parts of the sets as fit, and no empty set."""
    sets = [samples for samples in sets if len(samples)]
    if not sets:
        return []
    bytes_each = sets[0][:1].read().nbytes
    most_images = min(KEPT_IMAGES, most_bytes // bytes_each)
    groups, sizes = np.unique(np.concatenate([samples.groups for samples in sets]), return_counts=True)
    kept = groups[np.cumsum(sizes) <= most_images]  # groups are numbered by a hash, so the first are a random choice
    chosen = [samples[np.isin(samples.groups, kept)] for samples in sets]
    return [samples for samples in chosen if len(samples)]


def kept_images(folder: Path) -> dict[str, KeptImages]:
    """Returns the stored images under `good` and `bad`. A label without images is left out."""
    arrays = load_file(folder / IMAGES_FILE) if (folder / IMAGES_FILE).exists() else {}
    labels = [label for label in KEPT_BYTES if f"{label}_pixels" in arrays]
    return {
        label: KeptImages(arrays[f"{label}_pixels"], arrays[f"{label}_groups"], arrays.get(f"{label}_variants"))
        for label in labels
    }


def heat_range(medians_and_peaks: Sequence[np.ndarray]) -> list[float] | None:
    """Returns a good image's typical pixel, and the peak that one in twenty good images passes."""
    if not medians_and_peaks:
        return None
    medians, peaks = np.concatenate(medians_and_peaks).T
    return [float(np.median(medians)), float(np.quantile(peaks, _SELDOM_PASSED))]
