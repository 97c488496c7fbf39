"""The hooks that a plugin may implement.

Each but the last returns a mapping from a name to an object, or to a "module:attribute" string that is imported
on first use.
"""

from collections.abc import Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("oodbench")
_marker = pluggy.HookimplMarker("oodbench")


def hookimpl(function: Any = None, **options: Any) -> Any:
    """Marks a function of a plugin as the hook that has its name.

    Args:
        function: The function, which a decorator passes by itself.
        **options: Those of pluggy's marker, such as `specname`.

    Returns:
        The function.

    Example:
        >>> @oodbench.hookimpl
        ... def oodbench_detectors():
        ...     return {"centroid": "my_package.centroid:Centroid"}
    """
    return _marker(function, **options)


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
    """Instances of `oodbench.Metric`, or bare functions from the arrays `(is_ood, score)` to a number."""


@hookspec
def oodbench_protocols() -> Mapping[str, object] | None:
    """Protocol files, as `pathlib.Path`."""


@hookspec
def oodbench_starters(facts: Any) -> Mapping[str, Any] | None:
    """What `oodbench init` should propose: `backbones` and `detectors`, as in a protocol.

    It is called for each input size that `init` considers. With tiles, each tile counts as an image.

    Args:
        facts: An object with these attributes:
            shape: The height and width that a detector sees.
            baseline_shape: The same within about 256×256 pixels, for detectors whose memory grows quickly.
            detail: The input's sides, as a share of those that `init` would choose without `--cycle-ms`.
            images: The number of images in all.
            fits: How often each detector is fitted.
            trained: The good images in one fit.
            scored: The images that are scored, over all fits.
            bad_parts: The bad parts that can be trained on.
            boxes: Whether images are cropped to boxes.
            features: Whether each row names a feature.
            gpu: Whether there is a CUDA GPU.

    Returns:
        `backbones` by name and a list of `detectors`. A detector may name a backbone that another plugin proposes, as
        the built-in `r18` and `dino` are; it is left out if none does. Entries may add keys for `init` alone:
        `gflop`, their arithmetic in the whole run, for the time limit; and `size_multiple`, of which tiles and resized
        images should be multiples. A detector's `why` becomes its comment, and `off: True` comments it out.
        `--cycle-ms` chooses among the detectors that have an `auroc`: the percent to expect of them at this size.
    """
