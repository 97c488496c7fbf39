"""The executor `ray`, which hands cells to Ray as tasks. Ray does the scheduling and the retries."""

import logging
import math
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from oodbench import pickling, progress
from oodbench.contract.members import all_needs
from oodbench.engine.batches.needs import needs_outputs
from oodbench.errors import InputError, describe, is_full_disk
from oodbench.runs.cells.chunks import Chunk, chunks_of, scored_sets
from oodbench.runs.cells.runner import CellRunner
from oodbench.runs.executors.placement import Placement
from oodbench.runs.executors.worker import Worker, call, install, too_slow
from oodbench.runs.planning.plan import Cell, Group, sharing_fits

Task = Any  # Ray's reference to the result of a task

RETRIES = 3  # of a task whose worker is lost
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what keeps a node on loopback
    "RAY_worker_niceness": "0",  # at Ray's 15, workers all but stop while anything else runs
}


def run_on_ray(runner: CellRunner, cells: Sequence[Cell], placement: Placement) -> None:
    """Computes the cells on the cluster at the placement's address, or else on a local instance."""
    with _connected(placement.address) as ray:
        _require_a_fitting_node(ray.nodes(), placement)
        _Tasks(ray, runner, cells, placement).run()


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


def _require_a_fitting_node(nodes: Sequence[dict[str, Any]], placement: Placement) -> None:
    """Refuses a local instance that is too small for a cell. A cluster may still grow."""
    offers = [node["Resources"] for node in nodes]
    if any(offer.get("CPU", 0) >= placement.cpus and offer.get("GPU", 0) >= placement.gpus for offer in offers):
        return
    if not placement.address:
        raise InputError(
            f"this machine does not have the {placement.cpus:g} CPUs and {placement.gpus:g} GPUs asked for."
        )
    progress.say("No node has the CPUs and GPUs that a cell asks for. Waiting for one to join.")


def _calls_per_worker(gpus: float, gpus_of_nodes: Sequence[float]) -> int:
    """Returns Ray's `max_calls`, where 0 keeps a worker with all that it has loaded. With GPUs, Ray's default is 1.

    CUDA holds a process to the GPUs that it saw first. So a worker is kept only if no task can be given other ones.
    """
    if not gpus or max(gpus_of_nodes, default=0) == math.ceil(gpus):
        return 0
    return 1


class _TimeLimit(NamedTuple):
    seconds: float
    marker: Path  # a file that exists once the task has passed the limit


def _run_task(token: str, packed: bytes, limit: _TimeLimit | None, method_call: Sequence[Any], *_awaited: Any) -> Any:
    """Calls a method of `Worker` as one Ray task. Ray starts it once the tasks in `_awaited` have ended.

    At the time limit, it writes the marker and exits. Ray's retry sees the marker and raises `TimeoutError`.
    """
    install(token, packed)
    if not limit:
        return call(*method_call)
    if limit.marker.exists():
        limit.marker.unlink()
        raise TimeoutError
    timer = threading.Timer(limit.seconds, _give_up, [limit.marker])
    timer.start()
    try:
        return call(*method_call)
    finally:
        timer.cancel()


def _give_up(marker: Path) -> None:
    marker.touch()
    os._exit(1)


class _Tasks:
    """The tasks of one run. For each group: its backbones, then its fit, then its chunks, then its files."""

    def __init__(self, ray: Any, runner: CellRunner, cells: Sequence[Cell], placement: Placement) -> None:
        self.ray = ray
        self.runner = runner
        self.time_limit = placement.time_limit
        self.worker = Worker(runner, cells, "cuda" if placement.gpus else "cpu")
        self.packed = ray.put(pickling.pack(self.worker))
        gpus_of_nodes = [node["Resources"].get("GPU", 0) for node in ray.nodes()]
        self.function = ray.remote(
            num_cpus=placement.cpus,
            num_gpus=placement.gpus,
            max_retries=RETRIES,
            max_calls=_calls_per_worker(placement.gpus, gpus_of_nodes),
        )(_run_task)
        self.backbone_tasks: dict[object, Task] = {}  # by what they compute, so that groups share them

    def run(self) -> None:
        """Submits every group, and waits until each has ended."""
        cells = self.worker.cells
        groups = sharing_fits(cells)
        pending = {self._submit(group, Worker.start, after=self._backbones_of(group[0])): group for group in groups}
        starts = set(pending)
        done = 0
        while pending:
            (task,), _ = self.ray.wait(list(pending))
            group = pending.pop(task)
            chunks = self._collect(task, group, is_start=task in starts)
            if chunks:
                scoring = [self._submit(group, Worker.score_chunk, chunk) for chunk in chunks]
                pending[self._submit(group, Worker.finish, after=scoring)] = group
            else:
                done += len(group)
                progress.say(f"[{done}/{len(cells)}] {group[0].title} has ended")

    def _collect(self, task: Task, group: Group, is_start: bool) -> list[Chunk]:
        """Tells the runner which rows an ended task has stopped. Returns the chunks that it left to other tasks."""
        try:
            result = self.ray.get(task)
        except self.ray.exceptions.RayError as error:
            self.runner.fail(group, self._why_lost(error))
            return []
        stopped, chunks = result if is_start else (result, [])
        self.runner.stopped.update(stopped)
        return chunks

    def _why_lost(self, error: Exception) -> str:
        """Returns the reason that a row shows for Ray's error. A full disk is raised, and ends the run."""
        cause = getattr(error, "cause", error)
        if is_full_disk(cause):
            raise cause from None
        if isinstance(cause, TimeoutError):
            return too_slow(self.time_limit)
        return "its worker crashed each time" if cause is error else describe(cause)

    def _submit(self, group: Group, method: Callable[..., Any], *arguments: Any, after: Sequence[Task] = ()) -> Task:
        limit = None
        if self.time_limit:
            marker = self.runner.store.folder.resolve() / "cells" / f".late-{uuid.uuid4().hex}"
            limit = _TimeLimit(self.time_limit * len(group), marker)
        method_call = (method, self.worker.positions(group), *arguments)
        return self.function.remote(self.worker.token, self.packed, limit, method_call, *after)

    def _backbones_of(self, cell: Cell) -> list[Task]:
        """Returns the tasks that train the cell's backbones and pass its sets through them."""
        fold = self.runner.plan.fold_of(cell)
        (position,) = self.worker.positions([cell])
        sets = scored_sets(fold) if self._reads_cached_outputs(cell) else {}
        tasks = []
        for replica in self.runner.fit_cache.replicas(cell):
            key = self.runner.backbones.key(replica, fold)
            training = self._prepare_once(key, (position, replica))
            tasks.append(training)
            for name, samples in sets.items():
                content = samples.digest()
                for chunk in chunks_of(name, samples):
                    tasks.append(self._prepare_once((key, content, chunk.start), (position, replica, chunk), training))
        return tasks

    def _reads_cached_outputs(self, cell: Cell) -> bool:
        """A detector of maps or of tiles has no use for an earlier pass: its samples pass while they are scored."""
        needs = all_needs(cell.row.detector)
        return needs_outputs(needs) and "maps" not in needs and not self.runner.plan.protocol.input.tile

    def _prepare_once(self, key: object, arguments: Sequence[Any], *after: Task) -> Task:
        if key not in self.backbone_tasks:
            method_call = (Worker.prepare_backbone, *arguments)
            self.backbone_tasks[key] = self.function.remote(self.worker.token, self.packed, None, method_call, *after)
        return self.backbone_tasks[key]
