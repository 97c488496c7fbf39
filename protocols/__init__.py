"""The shipped protocols."""

from pathlib import Path

import oodbench


@oodbench.hookimpl
def oodbench_protocols() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(__file__).parent.glob("*.yaml"))}
