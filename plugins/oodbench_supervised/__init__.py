"""Detectors that learn to tell good samples from labelled outliers."""

import math
from typing import Any

import oodbench

LEAST_BAD_PARTS = 20  # with fewer, `init` proposes none of these detectors


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "linear_probe": "oodbench_supervised.probe:LinearProbe",
        "patch_probe": "oodbench_supervised.patches:PatchProbe",
        "cnn_classifier": "oodbench_supervised.cnn:CnnClassifier",
        "resnet_full": "oodbench_supervised.finetuned:ResnetFull",
        "resnet_crop": "oodbench_supervised.finetuned:ResnetCrop",
        "dual_branch": "oodbench_supervised.finetuned:DualBranch",
        "feature_type": "oodbench_supervised.prior:FeatureType",
    }


@oodbench.hookimpl
def oodbench_starters(facts: Any) -> dict[str, Any]:
    if facts.bad_parts < LEAST_BAD_PARTS or facts.tiled:
        return {}
    tuned = "resnet_crop" if facts.boxes else "resnet_full"
    detectors: list[dict[str, Any]] = [
        {"use": "patch_probe", "backbone": "r18", "why": "learns from bad parts too; gives heat maps"},
        {"use": tuned, "backbone": "r18", "why": "fine-tunes the backbone; slow without a GPU", "off": not facts.gpu},
    ]
    detectors[0]["gflop"] = facts.fits * 8 * math.prod(facts.baseline_shape) / 256
    if facts.features:
        detectors.append({"use": "feature_type", "why": "ignores the image: a baseline"})
    return {"detectors": detectors}
