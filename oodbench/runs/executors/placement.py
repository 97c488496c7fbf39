"""Where a run's cells are computed, and which of them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from oodbench.errors import InputError, suggest

T = TypeVar("T")
EXECUTORS = ("inline", "process", "ray")


@dataclass(frozen=True)
class Placement:
    executor: str
    address: str | None
    shard: str | None
    time_limit: float | None
    cpus: float
    gpus: float

    def __post_init__(self) -> None:
        if self.executor not in EXECUTORS:
            raise InputError(f"--executor {self.executor}: unknown. {suggest(self.executor, EXECUTORS)}")
        if self.executor != "ray" and (self.address or self.gpus or self.cpus != 1):
            raise InputError("--address, --cell-cpus and --cell-gpus are for --executor ray.")
        if self.time_limit is not None and not (0 < self.time_limit < math.inf and self.executor != "inline"):
            raise InputError("--time-limit must be above 0, and needs the executor process or ray.")
        if not (self.cpus > 0 and self.gpus >= 0):
            raise InputError("--cell-cpus must be above 0, and --cell-gpus at least 0.")
        self.share([])

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """Shard N is shard 0, so that arrays from 0 and from 1 both cover everything."""
        if self.shard is None:
            return items
        match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", self.shard)
        if not match or int(match[1]) > int(match[2]) or not int(match[2]):
            raise InputError(f"--shard {self.shard}: expected I/N with I at most N, such as 2/8.")
        return items[int(match[1]) % int(match[2]) :: int(match[2])]
