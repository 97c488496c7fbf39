"""Seeds the global random generators for a plugin's code, without disturbing the caller's."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_CPU = torch.device("cpu")
_TURN = threading.RLock()  # the generators are shared by all threads, as are hooks on a backbone and a detector's state


def seed_torch(seed: int, device: torch.device) -> None:
    """Seeds torch's generators of the CPU and of this device. `torch.manual_seed` would seed those of all devices."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Seeds the generators of Python, NumPy, the CPU and this device, and gives their states back afterwards.

    Threads take turns, so one may load a bundle while another scores.
    """
    with _TURN, _seeded_alone(seed, device):
        yield


@contextmanager
def _seeded_alone(seed: int, device: torch.device) -> Iterator[None]:
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    cpu_state = torch.get_rng_state()
    backend = None if device.type == "cpu" else getattr(torch, device.type)
    device_state = backend.get_rng_state(device) if backend else None
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        seed_torch(seed, device)
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(cpu_state)
        if backend:
            backend.set_rng_state(device_state, device)
