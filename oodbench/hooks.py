"""The hooks that a plugin may implement.

Each returns a mapping from a name to an object, or to a "module:attribute" string that is imported on first use.
"""

from collections.abc import Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("oodbench")
hookimpl = pluggy.HookimplMarker("oodbench")


@hookspec
def oodbench_detectors() -> Mapping[str, object] | None:
    """Subclasses of `oodbench.Detector`."""


@hookspec
def oodbench_backbones() -> Mapping[str, object] | None:
    """Subclasses of `oodbench.Backbone`."""


@hookspec
def oodbench_trainers() -> Mapping[str, object] | None:
    """Subclasses of `oodbench.Trainer`."""


@hookspec
def oodbench_locators() -> Mapping[str, object] | None:
    """Subclasses of `oodbench.Locator`."""


@hookspec
def oodbench_kinds() -> Mapping[str, object] | None:
    """Subclasses of `oodbench.SampleKind`."""


@hookspec
def oodbench_datasets() -> Mapping[str, object] | None:
    """Instances of `oodbench.Dataset`."""


@hookspec
def oodbench_formats() -> Mapping[str, object] | None:
    """Readers for a protocol's `path`, by file suffix: functions from a path to `oodbench.Records`."""


@hookspec
def oodbench_metrics() -> Mapping[str, object] | None:
    """Functions from the arrays `(is_ood, score)` to a number."""


@hookspec
def oodbench_protocols() -> Mapping[str, object] | None:
    """Protocol files, as `pathlib.Path`."""


@hookspec
def oodbench_starters(facts: Any) -> Mapping[str, Any] | None:
    """What `oodbench init` should propose: `backbones` and `detectors`, as in a protocol.

    `facts` is an `oodbench.draft.workload.Facts`. A detector's entry may add `why`, which becomes its comment, and
    `off: True`, which comments it out. Any entry may add `gflop`, its arithmetic in the whole run, for the time limit.
    """
