"""All metrics by name: the built-in ones, and those that plugins offer."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from oodbench.contract.metrics import Metric, Reads
from oodbench.errors import InputError, describe, suggest
from oodbench.registry import BrokenPlugin, Registry
from oodbench.stats.metrics import mistakes, pixels, separation, verdicts

BUILT_IN = separation.METRICS | verdicts.METRICS | mistakes.METRICS | pixels.METRICS
AUROC = "auroc"  # ranks the rows unless `rank_by` names another. Every row has it, and it tells a row from guessing
FPR95 = "fpr95"  # which tables show beside it
COMPARING = ("scores", "verdicts")  # metrics that read these compare two sets. The others read the set `test` alone


def load_metrics(names: Iterable[str], registry: Registry, ranking: str = AUROC) -> dict[str, Metric]:
    """Returns the built-in metrics, followed by the plugins' metrics of these names and of `ranking`.

    Resampling is slow, so a built-in metric with no interval of its own gets one only where it ranks the rows.
    """
    metrics = BUILT_IN | {name: _load(name, registry) for name in [*names, ranking] if name not in BUILT_IN}
    ranks = metrics[ranking]
    if ranks.higher_is_better is None:
        raise InputError(
            f"the metric '{ranking}' does not say which way is better. Offer it as an oodbench.Metric with "
            "`higher_is_better`."
        )
    if ranking in BUILT_IN and ranks.reads in COMPARING and not ranks.interval:
        metrics[ranking] = dataclasses.replace(ranks, interval="bootstrap")
    return metrics


def merit(value: float, higher_is_better: bool | None) -> float:
    """Returns a number that is higher for a better value, and lowest for none. It is as precise as results.csv."""
    if math.isnan(value):
        return -math.inf
    rounded = float(f"{value:.10g}")
    return rounded if higher_is_better else -rounded


def measure(metrics: Mapping[str, Metric], reads: Reads, *arrays: np.ndarray) -> dict[str, float]:
    """Returns the value of each metric that reads this kind of arrays, and is defined on them."""
    values = {name: float(metric.function(*arrays)) for name, metric in metrics.items() if metric.reads == reads}
    return {name: value for name, value in values.items() if not math.isnan(value)}


def _load(name: str, registry: Registry) -> Metric:
    if name not in registry.offers["metrics"]:
        raise InputError(f"unknown metric '{name}'. {suggest(name, [*BUILT_IN, *registry.offers['metrics']])}")
    metric = registry.load("metrics", name)
    if callable(metric):  # a bare function tells neither its direction nor its unit
        metric = Metric(metric, higher_is_better=None, percent=False)
    if not isinstance(metric, Metric):
        raise BrokenPlugin(f"the metric '{name}' is neither a function nor an oodbench.Metric")
    if metric.interval not in ("bootstrap", None):
        raise BrokenPlugin(f"the interval of the metric '{name}' must be 'bootstrap' or None")
    return dataclasses.replace(metric, function=_naming_failures(name, metric.function), title=metric.title or name)


def _naming_failures(name: str, function: Callable[..., float]) -> Callable[..., float]:
    """Wraps a plugin's function, so that an error in it says which metric is at fault."""

    @functools.wraps(function)
    def call(*arrays: np.ndarray) -> float:
        try:
            return float(function(*arrays))
        except Exception as error:
            raise BrokenPlugin(f"the metric '{name}' failed: {describe(error)}") from error

    return call
