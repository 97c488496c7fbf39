"""The detectors that `oodbench init` proposes, each with a rough count of its arithmetic for the estimate of time."""

import math
from typing import Any

# The backbones that the plugin `backbones` proposes. Without it, `init` leaves out the detectors that name them.
DINOV2_SMALL = "dino"
RESNET_18 = "r18"

DINOV2_PATCH = 14  # pixels a side
DINOV2_WIDTH = 384
RESNET_PATCH = 8  # the stride of layer2
RESNET_WIDTH = 384  # the channels of layer2 and layer3

LEAST_BAD_PARTS = 5  # from which a row that learns from them is drafted
MOST_PATCHES = 200_000  # that the drafted PatchCore chooses its coreset from
MEMORY_GB = 0.6  # that the drafted PatchCore and PaDiM are held to, if there are more patches than that
PROJECTION = 128  # dimensions in which a bank is chosen


def propose(facts: Any) -> list[dict[str, Any]]:
    """Returns the `detectors` of the hook `oodbench_starters`."""
    return [*_ensembles(facts), *_on_dinov2(facts), *_on_resnet(facts)]


def _ensembles(facts: Any) -> list[dict[str, Any]]:
    """Each of the two searches chooses a bank, and then scores the training images too."""
    patches = math.prod(facts.shape) / DINOV2_PATCH**2
    drawn = min(facts.trained * patches, 100_000)
    bank = min(drawn, 6000)
    searched = facts.fits * (facts.trained * patches + min(drawn, 20_000)) + facts.scored * patches
    each_search = facts.fits * drawn * (2 * bank * 64 + 3 * DINOV2_WIDTH**2) + searched * 2 * bank * 192
    ensemble = {"use": "patch_ensemble", "gflop": 2 * each_search / 1e9, "size_multiple": DINOV2_PATCH}
    entries = [ensemble | {"why": "the default: finds odd patches and wrong layouts, from good parts alone"}]
    if facts.bad_parts >= LEAST_BAD_PARTS:
        learning = {"name": "patch_ensemble_with_bad", "params": {"outliers": True}, "why": "learns from bad parts too"}
        entries.append(ensemble | learning)
    return entries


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
