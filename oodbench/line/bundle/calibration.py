"""Held-out samples and their scores, and what a bundle keeps of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from oodbench.data.folds.calibration_scores import CalibrationScores
from oodbench.files.atomic import write_arrays

SCORES_FILE, IMAGES_FILE = "calibration.safetensors", "held-out.safetensors"
KEPT_BYTES = {"good": 150_000_000, "bad": 50_000_000}  # of held-out pixels in a bundle that can be updated
KEPT_IMAGES = 1000  # of either kind


@dataclass(frozen=True)
class KeptImages:
    """Held-out images as the detector sees them. After an update they set the threshold again."""

    pixels: np.ndarray
    groups: np.ndarray


def write_scores(folder: Path, good: CalibrationScores, bad: CalibrationScores, seen: np.ndarray | None) -> None:
    """`seen` are the hashes of all images that the fit or its threshold depend on, if those are known."""
    arrays = {"good": np.sort(good.scores), "bad": np.sort(bad.scores)}
    if seen is not None:
        arrays["seen"] = np.unique(seen)
    write_arrays(folder / SCORES_FILE, arrays, {})


def add_seen(folder: Path, hashes: np.ndarray) -> None:
    """Adds to the hashes of the images that the bundle knows, and leaves its scores as they are."""
    arrays = load_file(folder / SCORES_FILE)
    if "seen" in arrays:
        write_arrays(folder / SCORES_FILE, arrays | {"seen": np.union1d(arrays["seen"], hashes)}, {})


def read_scores(folder: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the sorted scores of the good samples, and `seen` if the bundle has it."""
    arrays = load_file(folder / SCORES_FILE)
    return arrays["good"], arrays.get("seen")


def keep_images(folder: Path, good: CalibrationScores, bad: CalibrationScores) -> int:
    """Stores as many whole groups of each kind as the limits allow, and returns the number of images."""
    arrays, count = {}, 0
    for kind, held in (("good", good), ("bad", bad)):
        if not (sets := [samples for samples in held.sets if len(samples)]):
            continue
        most = min(KEPT_IMAGES, KEPT_BYTES[kind] // int(np.prod(sets[0].shape)))
        groups, sizes = np.unique(np.concatenate([samples.groups for samples in sets]), return_counts=True)
        kept = groups[np.cumsum(sizes) <= most]  # groups are numbered by a hash, so the first are a random choice
        if chosen := [some for samples in sets if len(some := samples[np.isin(samples.groups, kept)])]:
            arrays[f"{kind}_pixels"] = np.concatenate([samples.read() for samples in chosen])
            arrays[f"{kind}_groups"] = np.concatenate([samples.groups for samples in chosen])
            count += len(arrays[f"{kind}_groups"])
    write_arrays(folder / IMAGES_FILE, arrays, {})
    return count


def kept_images(folder: Path) -> dict[str, KeptImages]:
    """Returns the stored images under `good` and `bad`, if there are any of that kind."""
    arrays = load_file(folder / IMAGES_FILE) if (folder / IMAGES_FILE).exists() else {}
    kinds = [kind for kind in KEPT_BYTES if f"{kind}_pixels" in arrays]
    return {kind: KeptImages(arrays[f"{kind}_pixels"], arrays[f"{kind}_groups"]) for kind in kinds}


def heat_range(medians_and_peaks: Sequence[np.ndarray]) -> list[float] | None:
    """Returns a good image's typical pixel, and the peak that one in twenty good images passes."""
    if not medians_and_peaks:
        return None
    medians, peaks = np.concatenate(medians_and_peaks).T
    return [float(np.median(medians)), float(np.quantile(peaks, 0.95))]
