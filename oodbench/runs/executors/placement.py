"""The options that say where a run's cells are computed, and which of them this command takes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self, TypeVar

import torch

from oodbench.engine.accelerator import Accelerator
from oodbench.errors import InputError, suggest
from oodbench.protocol.schema import Protocol

T = TypeVar("T")
EXECUTORS = ("inline", "process", "ray")


@dataclass(frozen=True)
class Shard:
    """One of `count` shares of a run's cells."""

    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads I/N. Shard N is shard 0, so that arrays from 0 and from 1 both cover everything."""
        match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
        index, count = map(int, match.groups()) if match else (0, 0)
        if count == 0 or index > count:
            raise InputError(f"--shard {text}: expected I/N with I at most N, such as 2/8.")
        return cls(index % count, count)

    def of(self, items: Sequence[T]) -> Sequence[T]:
        """Returns this shard's share of the items."""
        return items[self.index :: self.count]


@dataclass(frozen=True)
class Placement:
    """The checked options of `oodbench.run` that choose machines. `cpus` and `gpus` are what a cell asks Ray for."""

    executor: str
    address: str | None
    shard: Shard | None
    time_limit: float | None
    cpus: float
    gpus: float
    device: str | None
    batch_size: int | None

    @classmethod
    def of(
        cls,
        executor: str | None,
        address: str | None,
        shard: str | None,
        time_limit: float | None,
        cpus: float,
        gpus: float | None,
        device: str | None,
        batch_size: int | None,
    ) -> Self:
        """Fills in the options that the caller left open."""
        executor = executor or _default_executor(address, time_limit)
        if gpus is None:
            gpus = 1 if executor == "ray" and _means_cuda(device) else 0
        share = None if shard is None else Shard.parse(shard)
        return cls(executor, address, share, time_limit, cpus, gpus, device, batch_size)

    def __post_init__(self) -> None:
        if self.executor not in EXECUTORS:
            raise InputError(f"--executor {self.executor}: unknown. {suggest(self.executor, EXECUTORS)}")
        if self.executor != "ray" and (self.address or self.gpus or self.cpus != 1):
            raise InputError("--address, --cell-cpus and --cell-gpus are for --executor ray.")
        if self.time_limit is not None and not (0 < self.time_limit < math.inf and self.executor != "inline"):
            raise InputError("--time-limit must be above 0, and needs the executor process or ray.")
        if not (self.cpus > 0 and self.gpus >= 0):
            raise InputError("--cell-cpus must be above 0, and --cell-gpus at least 0.")

    def accelerator(self, protocol: Protocol) -> Accelerator:
        """Returns this process's device. On Ray it only plans, in the workers' precision, and needs no GPU."""
        if self.executor != "ray":
            return Accelerator(self.device, protocol.precision, self.batch_size, protocol.compile)
        if not find_spec("ray"):
            raise InputError("--executor ray needs the extra 'ray': pip install \".[ray]\"")
        if self.gpus and torch.cuda.is_available():
            return Accelerator("cuda", protocol.precision, self.batch_size, protocol.compile)
        precision = "bf16" if self.gpus and protocol.precision == "auto" else protocol.precision
        return Accelerator("cpu", precision, self.batch_size, protocol.compile)


def _default_executor(address: str | None, time_limit: float | None) -> str:
    if address:
        return "ray"
    return "inline" if time_limit is None else "process"


def _means_cuda(device: str | None) -> bool:
    if not device or device == "auto":
        return torch.cuda.is_available()
    return device.startswith("cuda")
