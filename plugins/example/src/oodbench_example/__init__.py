"""What this package offers. Nothing heavy is imported here, so that `oodbench list` stays quick."""

from pathlib import Path

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {"example": "oodbench_example.detector:ExampleDetector"}


@oodbench.hookimpl
def oodbench_protocols() -> dict[str, Path]:
    return {"example": Path(__file__).with_name("example.yaml")}
