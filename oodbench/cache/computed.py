"""Arrays that a plugin computes once, and finds in the cache from then on."""

from collections.abc import Callable

import numpy as np

from oodbench import progress
from oodbench.cache.digests import code_digest, digest, file_digest, library_versions
from oodbench.cache.entries import entry
from oodbench.contract.component import Component
from oodbench.contract.parameters import plain_values
from oodbench.files.arrays import read_arrays, write_arrays
from oodbench.files.atomic import locked


def cached_array(owner: Component, title: str, inputs: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Returns an array from the cache. It is computed if its inputs, its owner's code or their libraries are new.

    Args:
        owner: The backbone or detector that computes it. Its parameters count only if `inputs` has them.
        title: What it is, for the progress display.
        inputs: All that it depends on, as JSON values and paths. A path stands for its file's or folder's content.
        compute: Makes it.

    Returns:
        What `compute` gives, or once gave.

    Example:
        >>> oodbench.cached_array(oodbench.Backbone(), "squares", 3, lambda: np.arange(3) ** 2)
        array([0, 1, 4])
    """
    cls = type(owner)
    file = entry("fits", digest(code_digest(cls), library_versions(cls), title, plain_values(inputs, file_digest)))
    with locked(file):
        stored = read_arrays(file)
        if stored:
            return stored[0]["array"]
        progress.say(f"Computing {title}")
        array = compute()
        write_arrays(file, {"array": array}, {})
    return array
