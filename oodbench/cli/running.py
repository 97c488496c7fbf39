"""The command `run`."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from oodbench.cli.options import Data, Device, Offline, Overrides, Plugins, Profile
from oodbench.cli.output import print_table, summarise
from oodbench.errors import InputError


def run(
    protocol: Annotated[str, Argument(help="A protocol file, or the name of a shipped one.")],
    profile: Profile = None,
    only: Annotated[str | None, Option(metavar="A,B", help="Run only these detectors.")] = None,
    seeds: Annotated[str | None, Option(metavar="0,1", help="Use these seeds for every detector.")] = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    data: Data = None,
    out: Annotated[Path | None, Option(help="The run directory. Default: runs/NAME-PROFILE.")] = None,
    device: Device = None,
    batch_size: Annotated[int | None, Option(help="Samples scored at once. Default: by device and size.")] = None,
    offline: Offline = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the cells and downloads, and stop.")] = False,
    executor: Annotated[str | None, Option(help="process (the default), inline (for debuggers) or ray.")] = None,
    address: Annotated[str | None, Option(help="A Ray cluster's address. Default: a local instance.")] = None,
    cell_cpus: Annotated[float, Option(help="The CPUs that each cell asks Ray for.")] = 1,
    cell_gpus: Annotated[float | None, Option(help="The GPUs that each cell asks for. Default: 1 on cuda.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run only the I-th of N shares of the cells.")] = None,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="A cell that takes longer fails.")] = None,
) -> None:
    """Run a protocol and write its leaderboard. Finished cells are kept, so the same command resumes."""
    from oodbench.protocol.loading import parse_override
    from oodbench.registry import Registry
    from oodbench.runs.request import Request

    if seeds is not None and not all(seed.isdecimal() for seed in _split(seeds)):
        raise InputError(f"--seeds {seeds}: expected whole numbers with commas between them, such as 0,1,2.")
    numbers = None if seeds is None else [int(seed) for seed in _split(seeds)]
    changes = dict(map(parse_override, overrides or ()))
    if not plugins:  # a mistake then shows before torch is imported
        Request(protocol, profile, None, numbers, changes, ()).load(Registry(), ())
    from oodbench.runs.api import run as run_protocol

    result = run_protocol(
        protocol,
        profile=profile,
        only=_split(only) if only else None,
        seeds=numbers,
        overrides=changes,
        plugins=plugins or (),
        data=data,
        out=out,
        device=device,
        batch_size=batch_size,
        offline=offline,
        dry_run=dry_run,
        executor=executor or ("ray" if address else "process"),
        address=address,
        cell_cpus=cell_cpus,
        cell_gpus=cell_gpus,
        shard=shard,
        time_limit=time_limit,
    )
    if left := result.record.get("cells_left"):
        print(f"This shard has ended, and {left} cells are left. The shard that ends last writes the leaderboard.")
        raise typer.Exit(1 if result.failed else 0)
    if dry_run:
        print_table(list(result.cells), result.cells.itertuples(index=False))
        print("\nTo download:", *result.downloads or ["nothing"], sep="\n  ")
        if result.record["not_run"]:
            print("Optional sets that would not be run:", ", ".join(result.record["not_run"]))
        return
    summarise(result)
    if result.failed or result.results.empty:
        raise typer.Exit(1)


def _split(text: str) -> list[str]:
    """Splits at commas, except those inside a swept row's brackets."""
    return [part.strip() for part in re.split(r",(?![^\[]*\])", text) if part.strip()]
