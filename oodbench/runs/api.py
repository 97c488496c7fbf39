"""`oodbench.run`. Its steps are in `steps.py`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from oodbench import progress
from oodbench.cache import entries
from oodbench.contract.backbone import Backbone
from oodbench.engine.threads import cell_threads
from oodbench.report.api import Result
from oodbench.runs.dry_run import preview
from oodbench.runs.executors.placement import Placement
from oodbench.runs.request import Request
from oodbench.runs.steps import compute, load, plan, publish


def run(
    protocol: str | Path | Mapping[str, Any],
    *,
    profile: str | None = None,
    only: Sequence[str] | str | None = None,
    seeds: Sequence[int] | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
    detectors: Sequence[Any] = (),
    backbones: Mapping[str, Backbone | torch.nn.Module] | None = None,
    data: str | Path | None = None,
    out: str | Path | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    offline: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    executor: str | None = None,
    address: str | None = None,
    shard: str | None = None,
    time_limit: float | None = None,
    cell_cpus: float = 1,
    cell_gpus: float | None = None,
) -> Result:
    """Runs a protocol and writes its leaderboard. Finished cells are kept, so the same call resumes.

    Args:
        protocol: A protocol file, the name of a shipped one, or a dict with a protocol's keys.
        profile: One of the protocol's profiles. By default `quick`.
        only: The entries or rows to run. Others that the run directory holds stay on the leaderboard.
        seeds: Replaces the seeds of every detector.
        overrides: New values for the protocol's dotted keys, such as `{"detectors.knn.params.k": 3}`.
        plugins: Python files to load as plugins.
        detectors: Rows to add. Each is a name, an entry as in a protocol, or a `Detector`.
        backbones: Modules or `Backbone`s by name, which add to the protocol's or replace them.
        data: The folder of local data sets. By default `OODBENCH_DATA`, or else `data` in the cache.
        out: The run directory. By default `runs/NAME-PROFILE`.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default the best one present.
        batch_size: How many samples are scored at once. By default it follows from the device and their size.
        offline: Download no data sets or checkpoints.
        dry_run: Only list the cells and the downloads, in the result's `cells` and `downloads`.
        quiet: Show no progress.
        executor: `inline` computes cells in this process, `process` side by side in workers, and `ray` on Ray. By
            default it is `ray` with an `address`, `process` with a `time_limit`, and otherwise `inline`.
        address: A Ray cluster's address. Without one, Ray starts on this machine.
        shard: `"I/N"` runs the I-th of N shares of the cells. The shard that ends last writes the leaderboard.
        time_limit: The seconds after which a cell fails. Training its backbone does not count.
        cell_cpus: The CPUs that each cell asks Ray for.
        cell_gpus: The GPUs that each cell asks Ray for. By default 1 on CUDA, and otherwise 0.

    Returns:
        The run directory as tables. A detector's failure does not raise: its cause is in `Result.failed`.

    Raises:
        InputError: The protocol, an option or a file is wrong. That is found before any training.

    Example:
        >>> result = oodbench.run("digits", profile="smoke", only=["msp", "knn"], quiet=True)  # doctest: +SKIP
        >>> list(result.table("auroc").index)  # doctest: +SKIP
        ['msp', 'knn']
    """
    request = Request(
        protocol,
        profile=profile,
        only=[only] if isinstance(only, str) else only,
        seeds=seeds,
        overrides=overrides or {},
        plugins=plugins,
        detectors=detectors,
        backbones=backbones or {},
        data=data,
        out=out,
        offline=offline,
        dry_run=dry_run,
    )
    placement = Placement.of(executor, address, shard, time_limit, cell_cpus, cell_gpus, device, batch_size)
    with progress.shown(not quiet), entries.in_use():
        loaded = load(request, placement)
        with cell_threads(loaded.experiment.accelerator.device):
            if dry_run:
                return preview(loaded)
            work = plan(loaded)
            compute(loaded, work)
            return publish(loaded, work)
