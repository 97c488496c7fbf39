"""Fits a detector, or takes the fit from the cache, and makes its variants."""

import copy
import dataclasses
import shutil
from dataclasses import dataclass
from typing import Any

import torch

from oodbench import progress
from oodbench.contract.detector import Detector
from oodbench.data.splits import Fold
from oodbench.engine import state
from oodbench.engine.fitting import Provider, modules_of, seeded, set_up
from oodbench.engine.views import Supply
from oodbench.runner.plan import Planner
from oodbench.runner.rows import Row
from oodbench.store.files import cache_dir


@dataclass(frozen=True)
class Fitted:
    detector: Detector
    supply: Supply
    key: str
    seconds: float  # without the shared backbone's training and passes
    notes: list[str]
    logs: list[list[dict[str, float]]]


def fit(planner: Planner, row: Row, prototype: Detector, seed: int, fold: Fold) -> Fitted:
    backbones, key = planner.backbones, planner.fit_key(row, prototype, seed, fold)
    feeds = [backbones.feed(member, fold) for member in planner.members(row, prototype, seed)]
    detector = copy.deepcopy(prototype)
    supply = set_up(detector, feeds, fold.problem(backbones.shape), seed, backbones.scorer)
    fitted = Fitted(detector, supply, key, 0, [], [])
    if type(detector).fit is Detector.fit:
        return fitted
    file = cache_dir() / "fits" / f"{key}.safetensors"
    if stored := state.read_tensors(file):
        tensors, info = stored
        state.restore(detector, tensors, info["values"])
        return Fitted(detector, supply, key, info["seconds"], info["notes"], info["logs"])
    built = set(vars(detector))
    fitted = _learn(planner, fitted, "fit", row, fold)
    try:
        tensors, values = state.capture(detector, built)
    except state.Unstorable as error:
        progress.say(f"  the fit of {row.name} is not cached: {error}")
    else:
        info = {"values": values, "seconds": fitted.seconds, "notes": fitted.notes, "logs": fitted.logs}
        state.write_tensors(file, tensors, info)
    shutil.rmtree(cache_dir() / "checkpoints" / key, ignore_errors=True)
    return fitted


def variant(planner: Planner, fitted: Fitted, row: Row, prototype: Detector, fold: Fold) -> Fitted:
    """The fit with the `scoring` parameters of `prototype`, calibrated."""
    detector = copy.copy(fitted.detector)
    changes: dict[str, Any] = {
        field.name: getattr(prototype, field.name)
        for field in dataclasses.fields(prototype)
        if field.metadata.get("scoring")
    }
    vars(detector).update(changes)
    key = f"{fitted.key}-{planner.backbones.identities.of(prototype)}"
    result = _learn(planner, dataclasses.replace(fitted, detector=detector, key=key), "calibrate", row, fold)
    shutil.rmtree(cache_dir() / "checkpoints" / key, ignore_errors=True)
    return result


def _learn(planner: Planner, fitted: Fitted, method: str, row: Row, fold: Fold) -> Fitted:
    detector, backbones = fitted.detector, planner.backbones
    supply = dataclasses.replace(
        fitted.supply, remembers=bool(planner.protocol.data.table) and backbones.scorer.device.type == "cpu"
    )
    data = Provider(supply, fold, detector.access(), row.entry.title, cache_dir() / "checkpoints" / fitted.key)
    start = backbones.scorer.now() - backbones.pass_seconds
    with seeded(fitted.supply.seed), torch.enable_grad():
        getattr(detector, method)(data)
    for module in modules_of(detector):
        module.eval()
    seconds = backbones.scorer.now() - backbones.pass_seconds - start + data.resumed_seconds
    logs = [*fitted.logs, *(history.log for history in data.histories)]
    return dataclasses.replace(fitted, seconds=fitted.seconds + seconds, notes=[*fitted.notes, *data.notes], logs=logs)
