"""The ensemble for a short cycle time, on one small network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oodbench_anomaly.ensemble import PatchEnsemble


@dataclass
class PatchFast(PatchEnsemble):
    """`patch_ensemble` with one search and one check of the layout, which share one pass through ResNet-18.

    Its time for an image is bounded. The backbone shrinks large inputs, and each member keeps a limited number of
    patches or images, however many it is fitted on.
    """

    members: Sequence[Any] = (
        {
            "use": "patch_relative",
            "params": {
                "layers": ["layer3", "layer2", "layer1"],
                "pool": True,
                "bank": 2000,
                "dimensions": 320,
                "top": 0.01,
            },
        },
        {"use": "patch_layout", "params": {"layers": ["layer3", "layer2", "layer1"], "pool": True, "images": 200}},
    )

    default_backbone = {"use": "fast_resnet18"}
