"""The detectors that `oodbench init` proposes, each with a rough count of its arithmetic for the estimate of time."""

import math
from typing import Any

import numpy as np

# The backbones that the plugin `backbones` proposes. Without it, `init` leaves out the detectors that name them.
DINOV2_SMALL = "dino"
RESNET_18 = "r18"
FAST_RESNET_18 = "r18_fast"

DINOV2_PATCH = 14  # pixels a side
DINOV2_WIDTH = 384
RESNET_PATCH = 8  # the stride of layer2
RESNET_WIDTH = 384  # the channels of layer2 and layer3

LEAST_BAD_PARTS = 5  # from which a row that learns from them is drafted
MOST_PATCHES = 200_000  # that the drafted PatchCore chooses its coreset from
MEMORY_GB = 0.6  # that the drafted PatchCore and PaDiM are held to, if there are more patches than that
PROJECTION = 128  # dimensions in which a bank is chosen

# For `--cycle-ms`: mean AUROCs on the ten products of docs/results.md, by the side of a square of as many pixels.
# Those at the smaller sides are estimates, from the differences on subsets of their images.
FULL_SIDE = 406  # that `init` chooses for those products
ENSEMBLE_AUROCS = {224: 95.6, FULL_SIDE: 96.6}
FAST_AUROCS = {144: 91.3, 256: 94.8}
FAST_SIDE = 256  # beyond which the backbone of `patch_fast` shrinks its input
GAIN_FROM_BAD_PARTS = 0.9
SHRINKING_TWICE = 0.7  # is taken off, so that an input which needs no second resizing is preferred


def propose(facts: Any) -> list[dict[str, Any]]:
    """Returns the `detectors` of the hook `oodbench_starters`."""
    return [*_ensembles(facts), _fast(facts), *_on_dinov2(facts), *_on_resnet(facts)]


def _ensembles(facts: Any) -> list[dict[str, Any]]:
    """Each of the two searches chooses a bank, and then scores the training images too."""
    patches = math.prod(facts.shape) / DINOV2_PATCH**2
    drawn = min(facts.trained * patches, 100_000)
    bank = min(drawn, 6000)
    searched = facts.fits * (facts.trained * patches + min(drawn, 20_000)) + facts.scored * patches
    each_search = facts.fits * drawn * (2 * bank * 64 + 3 * DINOV2_WIDTH**2) + searched * 2 * bank * 192
    ensemble = {"use": "patch_ensemble", "gflop": 2 * each_search / 1e9, "size_multiple": DINOV2_PATCH}
    auroc = _expected(ENSEMBLE_AUROCS, FULL_SIDE * facts.detail)
    why = "the default: finds odd patches and wrong layouts, from good parts alone"
    entries = [ensemble | {"why": why, "auroc": auroc}]
    if facts.bad_parts >= LEAST_BAD_PARTS:
        learning = {"name": "patch_ensemble_with_bad", "params": {"outliers": True}, "why": "learns from bad parts too"}
        entries.append(ensemble | learning | {"auroc": auroc + GAIN_FROM_BAD_PARTS})
    return entries


def _fast(facts: Any) -> dict[str, Any]:
    shrinking = min(1, FAST_SIDE / math.sqrt(math.prod(facts.shape)))
    patches = math.prod(facts.shape) * shrinking**2 / 16**2
    drawn = min(facts.trained * patches, 100_000)
    bank = min(drawn, 2000)
    searched = facts.fits * (facts.trained * patches + min(drawn, 20_000)) + facts.scored * patches
    search = facts.fits * drawn * (2 * bank * 64 + 4 * 448**2) + searched * 2 * (bank + 448) * 320
    auroc = _expected(FAST_AUROCS, FULL_SIDE * facts.detail * shrinking) - (SHRINKING_TWICE if shrinking < 1 else 0)
    why = "for a short cycle time: odd patches and wrong layouts, on one small network"
    return {"use": "patch_fast", "backbone": FAST_RESNET_18, "why": why, "gflop": search / 1e9, "auroc": auroc}


def _expected(aurocs: dict[int, float], side: float) -> float:
    """Interpolates between measured sides. Below the least, it falls towards guessing."""
    return float(np.interp(side, [0, *aurocs], [50, *aurocs.values()]))


def _on_dinov2(facts: Any) -> list[dict[str, Any]]:
    patches = math.prod(facts.shape) / DINOV2_PATCH**2
    gaussian = (2 * facts.fits * facts.trained + facts.scored) * patches * 2 * DINOV2_WIDTH**2 / 1e9
    collected = min(facts.trained * patches, 1e9 / (8 * DINOV2_WIDTH))  # as many as a gigabyte holds
    neighbours = gaussian + _search_gflop(facts, patches, collected, bank=6000, width=DINOV2_WIDTH)
    nearest = _search_gflop(facts, patches, collected, bank=16_000, width=DINOV2_WIDTH)
    entries: list[dict[str, Any]] = [
        {"use": "patch_neighbours", "why": "the nearest good patch; needs only one good part", "gflop": neighbours},
        {"use": "patch_gaussian", "why": "small and fast; gives heat maps", "gflop": gaussian},
        {"use": "anomaly_dino", "why": "the nearest good patch; gives heat maps", "gflop": nearest},
        {"use": "dinomaly", "why": "trains a decoder: hours without a GPU", "off": True},
    ]
    return [{**entry, "backbone": DINOV2_SMALL, "size_multiple": DINOV2_PATCH} for entry in entries]


def _on_resnet(facts: Any) -> list[dict[str, Any]]:
    patches = math.prod(facts.baseline_shape) / RESNET_PATCH**2
    collected = min(facts.trained * patches, MOST_PATCHES)
    patchcore = _search_gflop(facts, patches, collected, bank=collected / 10, width=RESNET_WIDTH)
    padim = facts.fits * patches / 4 + facts.scored * patches / 400
    limit = {"params": {"memory_gb": MEMORY_GB}} if facts.trained * patches > MOST_PATCHES else {}
    entries: list[dict[str, Any]] = [
        {"use": "patchcore", "gflop": patchcore, **limit},
        {"use": "padim", "gflop": padim, **limit},
    ]
    if facts.gpu:
        entries.append({"use": "stfpm", "gflop": facts.fits * facts.trained * patches * 1.5})
    why = "learns from good parts alone; gives heat maps"
    return [{**entry, "backbone": RESNET_18, "why": why} for entry in entries]


def _search_gflop(facts: Any, patches: float, collected: float, bank: float, width: int) -> float:
    """Returns the cost of choosing each fit's bank from the collected patches, and of searching it."""
    choosing = 2 * PROJECTION * collected * bank if collected > bank else 0
    searching = patches * min(bank, collected) * 2 * width
    return (2 * facts.fits * choosing + facts.scored * searching) / 1e9
