"""Detectors that learn to tell good samples from labelled outliers."""

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "linear_probe": "oodbench_supervised.probe:LinearProbe",
    }
