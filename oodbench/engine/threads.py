"""Holds torch and the BLAS libraries to one thread, so that scores do not depend on the number of cores."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which can be limited only once it is loaded
import torch
from threadpoolctl import ThreadpoolController

from oodbench.cores import usable_cores

_on_one_thread = ContextVar("on_one_thread", default=False)


@contextmanager
def cell_threads(device: torch.device) -> Iterator[None]:
    """Inside, an operation has one thread if cells are computed on a CPU. A GPU's host has all the usable cores."""
    count = 1 if device.type == "cpu" else usable_cores()
    earlier = torch.get_num_threads()
    token = _on_one_thread.set(device.type == "cpu")
    try:
        with _libraries(len(sys.modules)).limit(limits=count):
            torch.set_num_threads(count)
            yield
    finally:
        torch.set_num_threads(earlier)
        _on_one_thread.reset(token)


def is_on_one_thread() -> bool:
    """Returns whether the caller is inside `cell_threads` for a CPU."""
    return _on_one_thread.get()


@functools.lru_cache(maxsize=1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Searching the loaded libraries is slow, so it is done again only when more modules have been imported."""
    return ThreadpoolController()
