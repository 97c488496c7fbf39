"""Several processes that train one model through Fabric's DDP. This one leads: it alone validates and writes."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import torch
from torch import distributed

from oodbench import pickling
from oodbench.cores import usable_cores
from oodbench.engine.threads import cell_threads
from oodbench.errors import InputError
from oodbench.processes import subprocess

_waiting: list[Callable[["Rank"], object]] = []


@dataclass(frozen=True)
class Rank:
    """One process's place among those that train together."""

    index: int = 0
    size: int = 1  # the number of processes

    @property
    def leads(self) -> bool:
        return self.index == 0

    def fabric_options(self) -> dict[str, Any]:
        """Each process counts as a node with one device. A SLURM or MPI job around it does not make it distributed."""
        from lightning_fabric.plugins.environments import LightningEnvironment
        from lightning_fabric.strategies import DDPStrategy

        if self.size == 1:
            return {"plugins": LightningEnvironment()}
        index = self.index

        class Started(LightningEnvironment):
            creates_processes_externally = True
            main_port = 0  # the processes have already met, through a file

            def local_rank(self) -> int:
                return 0

            def node_rank(self) -> int:
                return index

        return {"plugins": Started(), "num_nodes": self.size, "strategy": DDPStrategy(find_unused_parameters=True)}


@contextmanager
def process_group(size: int, device: torch.device, follow: Callable[[Rank], object]) -> Iterator[Rank]:
    """Runs `follow` in `size - 1` other processes, and yields the leader."""
    if size == 1:
        yield Rank()
        return
    environments = _environments(size, device)
    with ExitStack() as stack:
        meeting = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "meeting"))
        helpers = [stack.enter_context(subprocess(variables)) for variables in environments]
        packed = pickling.pack(follow)
        for received in [helper.submit(_receive, packed) for helper in helpers]:
            received.result()
        for index, helper in enumerate(helpers, 1):
            helper.submit(_follow, Rank(index, size), device.type, meeting)
        with _joined(Rank(0, size), device.type, meeting):
            yield Rank(0, size)


def _environments(size: int, device: torch.device) -> list[dict[str, str]]:
    """A helper sees the GPUs in a rotated order, so that the leader's device number means another GPU to it."""
    threads = {"OMP_NUM_THREADS": str(max(1, usable_cores() // size))}
    if device.type == "cpu":
        return [threads] * (size - 1)
    count = torch.cuda.device_count()
    if device.type != "cuda" or size > count:
        raise InputError(f"training.devices is {size}, and this machine does not have that many CUDA devices.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    return [threads | {"CUDA_VISIBLE_DEVICES": ",".join(visible[rank:] + visible[:rank])} for rank in range(1, size)]


@contextmanager
def _joined(rank: Rank, kind: str, meeting: str) -> Iterator[None]:
    loopback = _loopback_interface()
    backend = "nccl" if kind == "cuda" and distributed.is_nccl_available() else "gloo"  # Windows has no NCCL
    interfaces = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    with mock.patch.dict(os.environ, interfaces), cell_threads(torch.device(kind)):
        store = distributed.FileStore(meeting, rank.size)
        distributed.init_process_group(backend, store=store, rank=rank.index, world_size=rank.size)
        try:
            yield
        finally:
            distributed.destroy_process_group()


def _loopback_interface() -> str:
    """Finds the interface by its address, because Linux, macOS and Windows each name it differently."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(entry.address in ("127.0.0.1", "::1") for entry in addresses):
            return name
    raise InputError("training.devices above 1 needs a loopback network interface, and this machine has none.")


def _receive(packed: bytes) -> None:
    _waiting.append(pickling.unpack(packed))


def _follow(rank: Rank, kind: str, meeting: str) -> None:
    with _joined(rank, kind, meeting):
        _waiting.pop()(rank)
