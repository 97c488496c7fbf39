"""What the benchmarks share."""

from collections.abc import Mapping, Sequence
from typing import Any

from oodbench.data.folds.splits import Fold
from oodbench.engine.accelerator import Accelerator
from oodbench.registry import Registry
from oodbench.runs.cells.fit_cache import FitCache
from oodbench.runs.experiment.entries import select
from oodbench.runs.experiment.loading import Experiment, data_folder, sources_of
from oodbench.runs.planning.plan import make_plan
from oodbench.runs.request import Request


def experiment_of(protocol: str, profile: str, overrides: Mapping[str, Any]) -> Experiment:
    """Local data sets are looked for in OODBENCH_DATA."""
    registry = Registry()
    spec = Request(protocol, profile, None, None, overrides, ()).load(registry, ()).protocol
    accelerator = Accelerator(precision=spec.precision, compile=spec.compile)
    return Experiment(spec, registry, sources_of(registry, data_folder(), False), accelerator)


def fitter_of(experiment: Experiment, only: str | None = None, folds: Sequence[Fold] = ()) -> FitCache:
    """Returns a fitter whose plan has the entry `only`, or all; on these folds, or the protocol's."""
    rows = select(experiment.rows, [only] if only else None)
    plan = make_plan(experiment.protocol, folds or experiment.load_data().folds, rows, experiment.backbones)
    return FitCache(plan, experiment.backbones)
