"""Fits a detector, or takes the fit from the cache, and makes its variants."""

import copy
import dataclasses
import shutil
import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.contract.detector import Detector
from oodbench.data.splits import Fold
from oodbench.engine import state
from oodbench.engine.fitting import Provider, modules_of, seeded, set_up_for
from oodbench.engine.scoring import score_all
from oodbench.engine.views import Supply
from oodbench.runner.plan import Planner
from oodbench.runner.rows import Row
from oodbench.stats.metrics import compute_metrics
from oodbench.store import cache
from oodbench.store.files import locked


@dataclass(frozen=True)
class Fitted:
    detector: Detector
    supply: Supply
    key: str
    seconds: float = 0  # without the shared backbone's training and passes
    notes: list[str] = field(default_factory=list)
    logs: list[list[dict[str, float]]] = field(default_factory=list)
    used_holdout: bool = False
    stamp: str = ""  # tells fits with one key apart, where training does not repeat exactly
    built: frozenset[str] = frozenset()  # the attributes that `setup` made
    cached: bool = True  # another process can have it without fitting


_STORED = ("seconds", "notes", "logs", "used_holdout", "stamp")


def fit(planner: Planner, row: Row, prototype: Detector, seed: int, fold: Fold) -> Fitted:
    backbones, key = planner.backbones, planner.fit_key(row, prototype, seed, fold)
    feeds = [backbones.feed(member, fold) for member in planner.members(row, prototype, seed)]
    detector = copy.deepcopy(prototype)
    supply = set_up_for(detector, feeds, fold.problem(backbones.shape), seed, backbones.scorer)
    fitted = Fitted(detector, supply, key, built=frozenset(vars(detector)))
    if type(detector).fit is Detector.fit:
        return fitted
    with locked(file := cache.entry("fits", key)):
        if stored := state.read_tensors(file):
            state.restore(detector, stored[0], stored[1].pop("values"))
            return dataclasses.replace(fitted, **stored[1])
        fitted = _learn(planner, fitted, "fit", row, fold)
        if backbones.scorer.device.type != "cpu":
            fitted = dataclasses.replace(fitted, stamp=uuid.uuid4().hex)
        try:
            tensors, values = state.capture(detector, fitted.built)
        except state.Unstorable as error:
            progress.say(f"  the fit of {row.name} is not cached: {error}")
            fitted = dataclasses.replace(fitted, cached=False)
        else:
            state.write_tensors(file, tensors, {"values": values} | {name: getattr(fitted, name) for name in _STORED})
        shutil.rmtree(cache.checkpoints(key), ignore_errors=True)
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
    shutil.rmtree(cache.checkpoints(key), ignore_errors=True)
    return result


def tune(planner: Planner, row: Row, seed: int, fold: Fold) -> tuple[Fitted, dict[str, Any]]:
    """The candidate with the best AUROC between the holdout and the validation outliers; the first, in a tie."""
    best: tuple[float, Fitted, dict[str, Any]] | None = None
    fitted, seconds = None, 0.0
    for tuned, prototype in row.candidates:
        if not fitted or fitted.key != planner.fit_key(row, prototype, seed, fold):
            fitted = fit(planner, row, prototype, seed, fold)
            seconds += fitted.seconds
        candidate = variant(planner, fitted, row, prototype, fold)
        with seeded(seed):
            inside, outside = (
                score_all([candidate.detector], candidate.supply, samples, "tuning")[0]
                for samples in (fold.holdout, fold.holdout_outliers)
            )
        is_ood = np.repeat([0, 1], [len(inside.scores), len(outside.scores)])
        auroc = compute_metrics(is_ood, np.concatenate([inside.scores, outside.scores]))["auroc"]
        seconds += candidate.seconds - fitted.seconds + inside.own_seconds + outside.own_seconds
        if best is None or auroc > best[0]:
            best = auroc, candidate, tuned
    assert best is not None
    return dataclasses.replace(best[1], seconds=seconds, used_holdout=True, cached=False), best[2]


def ready(planner: Planner, row: Row, seed: int, fold: Fold) -> Fitted:
    """One row's detector, as it scores."""
    if row.entry.tune:
        return tune(planner, row, seed, fold)[0]
    return variant(planner, fit(planner, row, row.detector, seed, fold), row, row.detector, fold)


def _learn(planner: Planner, fitted: Fitted, method: str, row: Row, fold: Fold) -> Fitted:
    detector, backbones = fitted.detector, planner.backbones
    remembers = bool(planner.protocol.data.table) and backbones.scorer.device.type == "cpu"
    supply = dataclasses.replace(fitted.supply, remembers=remembers)
    data = Provider(supply, fold, detector.access(), row.entry.title, cache.checkpoints(fitted.key))
    start = backbones.scorer.now() - backbones.pass_seconds
    with seeded(fitted.supply.seed), torch.enable_grad():
        getattr(detector, method)(data)
    for module in modules_of(detector):
        module.eval()
    return dataclasses.replace(
        fitted,
        seconds=fitted.seconds + backbones.scorer.now() - backbones.pass_seconds - start + data.resumed_seconds,
        notes=[*fitted.notes, *data.notes],
        logs=[*fitted.logs, *(history.log for history in data.histories)],
        used_holdout=fitted.used_holdout or data.used_holdout,
    )
