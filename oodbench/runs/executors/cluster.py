"""Runs cells on Ray, which does the scheduling and the retries."""

import logging
import math
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from oodbench import pickling, progress
from oodbench.contract.members import all_needs
from oodbench.engine.batches.needs import needs_outputs
from oodbench.errors import InputError, describe, is_full_disk
from oodbench.runs.cells import chunks
from oodbench.runs.executors import remote
from oodbench.runs.executors.inline import InlineExecutor, sets_of
from oodbench.runs.executors.placement import Placement
from oodbench.runs.executors.worker import too_slow
from oodbench.runs.planning.plan import Cell, Group, sharing_fits

RETRIES = 3
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what keeps a node on loopback
    "RAY_worker_niceness": "0",  # at Ray's 15, workers all but stop while anything else runs
}


def require_ray() -> None:
    if not find_spec("ray"):
        raise InputError("--executor ray needs the extra 'ray': pip install \".[ray]\"")


@contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes that are started inside listen on loopback and contact no one.

    Ray's API server is left out: it asks cloud metadata addresses where it is, even with usage reports off.
    """
    with mock.patch.dict(os.environ, _PRIVATE):
        from ray._private import node, ray_constants

        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(node.Node, "start_api_server"),
        ):
            yield


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    on_loopback = address is None or address.startswith(("127.", "localhost:"))
    with private_nodes() if on_loopback else mock.patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"):
        import ray

        if ray.is_initialized() and not address:  # the caller's own
            yield ray
            return
        try:
            ray.init(address or "local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"--address {address}: no Ray cluster answers there ({describe(error)}).") from error
        try:
            yield ray
        finally:
            ray.shutdown()


def _task(token: str, packed: bytes, limit: tuple[Path, float] | None, call: Sequence[Any], *_after: Any) -> Any:
    """Past its limit, a task leaves a mark and ends its worker. The retry finds the mark."""
    remote.call(token, packed, "")
    if not limit:
        return remote.call(token, None, *call)
    mark, seconds = limit
    if mark.exists():
        mark.unlink()
        raise TimeoutError

    def expire() -> None:
        mark.touch()
        os._exit(1)

    (timer := threading.Timer(seconds, expire)).start()
    try:
        return remote.call(token, None, *call)
    finally:
        timer.cancel()


def _calls_per_worker(gpus: float, gpus_of_nodes: Sequence[float]) -> int:
    """Returns Ray's `max_calls`, where 0 keeps a worker with all that it has loaded. With GPUs, Ray's default is 1.

    CUDA holds a process to the GPUs that it saw first. So a worker is kept only if no task can be given other ones.
    """
    if not gpus or max(gpus_of_nodes, default=0) == math.ceil(gpus):
        return 0
    return 1


def run_on_ray(executor: InlineExecutor, cells: Sequence[Cell], placement: Placement) -> None:
    with _connected(placement.address) as ray:
        _Submission(ray, executor, cells, placement).run()


class _Submission:
    def __init__(self, ray: Any, executor: InlineExecutor, cells: Sequence[Cell], placement: Placement) -> None:
        self.ray, self.executor, self.limit = ray, executor, placement.time_limit
        wanted = {"CPU": placement.cpus, "GPU": placement.gpus}
        if not any(all(n["Resources"].get(kind, 0) >= need for kind, need in wanted.items()) for n in ray.nodes()):
            if not placement.address:
                raise InputError(
                    f"this machine does not have the {wanted['CPU']:g} CPUs and {wanted['GPU']:g} GPUs asked for."
                )
            progress.say("No node has the CPUs and GPUs that a cell asks for. Waiting for one to join.")
        self.work = remote.WorkerState(executor, cells, "cuda" if placement.gpus else "cpu", shown=False)
        self.token, self.packed = uuid.uuid4().hex, ray.put(pickling.pack(self.work))
        calls = _calls_per_worker(placement.gpus, [node["Resources"].get("GPU", 0) for node in ray.nodes()])
        resources = {"num_cpus": placement.cpus, "num_gpus": placement.gpus}
        self.task = ray.remote(**resources, max_retries=RETRIES, max_calls=calls)(_task)
        self.shared: dict[tuple[Any, ...], Any] = {}

    def run(self) -> None:
        groups = sharing_fits(self.work.cells)
        pending = {self._on(group, "start", after=self._backbones(group)): (group, "start") for group in groups}
        done = 0
        while pending:
            (finished,), _ = self.ray.wait(list(pending))
            group, method = pending.pop(finished)
            try:
                result = self.ray.get(finished)
            except self.ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                if is_full_disk(cause):
                    raise cause from None
                lost = "its worker crashed each time" if cause is error else describe(cause)
                self.work.fail(group, too_slow(self.limit) if isinstance(cause, TimeoutError) else lost)
            else:
                ended, parts = result if method == "start" else (result, [])
                self.work.record(ended)
                if parts:
                    scoring = [self._on(group, "chunk", part) for part in parts]
                    pending[self._on(group, "finish", after=scoring)] = group, "finish"
                    continue
            done += len(group)
            progress.say(f"[{done}/{len(self.work.cells)}] {group[0].title} has ended")

    def _on(self, group: Group, method: str, *arguments: Any, after: Sequence[Any] = ()) -> Any:
        mark = self.executor.store.folder.resolve() / "cells" / f".late-{uuid.uuid4().hex}"
        limit = (mark, self.limit * len(group)) if self.limit else None
        call = method, self.work.positions(group), *arguments
        return self.task.remote(self.token, self.packed, limit, call, *after)

    def _backbones(self, group: Group) -> list[Any]:
        """Returns the tasks that train the group's backbones and pass its test sets through them. Each runs once."""
        executor, cell, position = self.executor, group[0], self.work.positions(group)[0]
        fold, needs, tasks = executor.plan.fold_of(cell), all_needs(cell.row.detector), []
        reads_cache = needs_outputs(needs) and "maps" not in needs
        reads_cache = reads_cache and not executor.plan.protocol.input.tile  # tiles pass while they are scored
        for index, member in enumerate(executor.members(cell)):
            key = executor.backbones.key(member, fold)
            trained = self._once((key,), ("backbone", position, index))
            tasks.append(trained)
            for name, samples in sets_of(fold).items() if reads_cache else ():
                content = samples.digest()
                for start in chunks.starts(samples):
                    tasks.append(
                        self._once((key, content, start), ("backbone", position, index, (name, start)), trained)
                    )
        return tasks

    def _once(self, key: tuple[Any, ...], call: Sequence[Any], *after: Any) -> Any:
        if key not in self.shared:
            self.shared[key] = self.task.remote(self.token, self.packed, None, call, *after)
        return self.shared[key]
