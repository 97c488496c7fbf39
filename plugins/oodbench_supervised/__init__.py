"""Detectors that learn to tell good samples from labelled outliers."""

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "linear_probe": "oodbench_supervised.probe:LinearProbe",
        "patch_probe": "oodbench_supervised.patches:PatchProbe",
        "resnet_full": "oodbench_supervised.finetuned:ResnetFull",
        "resnet_crop": "oodbench_supervised.finetuned:ResnetCrop",
        "dual_branch": "oodbench_supervised.finetuned:DualBranch",
        "feature_type": "oodbench_supervised.prior:FeatureType",
    }
