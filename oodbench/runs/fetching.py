"""Fetches all that a protocol needs ahead of its run, for `oodbench data`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oodbench import progress
from oodbench.cache import entries
from oodbench.data.assembly import LoadedData
from oodbench.engine.accelerator import Accelerator
from oodbench.registry import Registry
from oodbench.runs.experiment.blame import blaming
from oodbench.runs.experiment.loading import Experiment, data_folder, sources_of
from oodbench.runs.planning.plan import make_plan
from oodbench.runs.request import Request


def fetch(
    protocol: str,
    profile: str | None,
    overrides: Mapping[str, Any],
    plugins: Sequence[Path],
    data: Path | None,
    offline: bool,
) -> LoadedData:
    """Downloads, reads and checks all that a run needs, and trains nothing."""
    with progress.shown(), entries.in_use():
        registry = Registry(plugins)
        loaded = Request(protocol, profile, overrides=overrides, plugins=plugins).load(registry)
        with blaming(loaded.origin):
            sources = sources_of(registry, data_folder(data), offline)
            experiment = Experiment(loaded.protocol, registry, sources, Accelerator("cpu"))
            prepared = experiment.load_without_locating(experiment.unread_sets(experiment.rows))
            make_plan(loaded.protocol, prepared.folds, experiment.rows, experiment.backbones)
    return prepared
