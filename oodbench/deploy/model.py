"""A fitted detector with its backbones, written to a folder and rebuilt from it with no cache and no network."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file

from oodbench.contract.backbone import Backbone
from oodbench.contract.component import Component, hub_copies
from oodbench.contract.detector import Detector
from oodbench.data.boxes import WHOLE
from oodbench.data.decoding import in_memory
from oodbench.data.samples import Details
from oodbench.data.splits import Problem
from oodbench.engine import state
from oodbench.engine.feed import Feed
from oodbench.engine.fitting import seeded, set_up_for
from oodbench.engine.network import Network
from oodbench.engine.scorer import Scorer
from oodbench.engine.scoring import Scored, score_all
from oodbench.engine.views import Supply
from oodbench.errors import InputError
from oodbench.protocol.paths import DATA
from oodbench.protocol.validation import build
from oodbench.registry import Registry


@dataclass(frozen=True)
class Model:
    detector: Detector
    supply: Supply
    problem: Problem

    def score(self, arrays: np.ndarray, names: Sequence[str], details: Details | None) -> Scored:
        """Of decoded samples, through the scorer that evaluation uses."""
        with seeded(self.supply.seed):
            return score_all([self.detector], self.supply, in_memory(arrays, names, details), "scoring")[0]

    def probe(self) -> float | None:
        """The score of a fixed pattern. If it changes, so has the code or the arithmetic."""
        shape, problem = self.problem.shape, self.problem
        pattern = np.indices((1, *shape)).sum(0) * 7 % 200 if len(shape) == 3 else np.arange(shape[1])[None] % shape[0]
        first = np.zeros(1, np.int64)
        details = Details(problem.features, problem.templates, first, first, np.array([WHOLE]), None)
        scored = self.score(pattern.astype(np.uint8), ["a test pattern"], details)
        return None if scored.error else float(scored.scores[0])


def save(model: Model, built: frozenset[str], backbones: Sequence[Backbone], registry: Registry, folder: Path) -> Any:
    """Returns its part of the manifest. `backbones` are those of the supply's feeds."""
    try:
        tensors, values = state.capture(model.detector, built)
    except state.Unstorable as error:
        raise InputError(f"it cannot be stored without a pickle: {error}.") from error
    state.write_tensors(folder / "detector.safetensors", tensors, values)
    described = []
    for number, (backbone, feed) in enumerate(zip(backbones, model.supply.feeds, strict=True)):
        own = (
            f"backbone-{number}.safetensors"
            if backbone.trains() or backbone.weights or not backbone.hub_files()
            else None
        )
        if own:
            state.write_tensors(folder / own, feed.network.module.state_dict(), {})
        weights = {"weights": f"{DATA}/{own}" if backbone.weights else None}
        described.append(describe_component("backbones", backbone, registry, folder, weights) | {"state": own})
    return {
        "detector": describe_component("detectors", model.detector, registry, folder),
        "backbones": described,
        "problem": vars(model.problem),
        "seed": model.supply.seed,
    }


def rebuild(manifest: Mapping[str, Any], registry: Registry, folder: Path, scorer: Scorer) -> Model:
    problem = build(Problem, manifest["problem"], "problem", folder)
    detector, feeds = build_component("detectors", manifest["detector"], registry, folder), []
    with hub_copies(folder / "hub"):
        for entry in manifest["backbones"]:
            with seeded(manifest["seed"]):
                backbone = build_component("backbones", entry, registry, folder)
                network = Network(backbone, problem.shape, len(problem.classes))
            if entry["state"]:
                network.module.load_state_dict(load_file(folder / entry["state"]))
            feeds.append(Feed(entry["use"], network, problem.shape, scorer, None))
        supply = set_up_for(detector, feeds, problem, manifest["seed"], scorer)
    if not (stored := state.read_tensors(folder / "detector.safetensors")):
        raise InputError("its detector.safetensors cannot be read.")
    state.restore(detector, *stored)
    return Model(detector, supply, problem)


def describe_component(
    kind: str, component: Component, registry: Registry, folder: Path, instead: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Its registered name and its parameters. The files that it reads are copied into `folder`."""
    if not (name := registry.name_of(kind, type(component))):
        raise InputError(
            f"{type(component).__name__} is not among the {kind} of any plugin, so a bundle could not name it. "
            f"Register it with the hook oodbench_{kind}."
        )
    for file in component.hub_files():
        (target := folder / "hub" / file.repo / file.name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file.fetch(), target)

    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            given = (instead or {}) if value is component else {}
            names = [field.name for field in dataclasses.fields(value) if field.init]
            return {name: given[name] if name in given else plain(getattr(value, name)) for name in names}
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [plain(item) for item in value]
        if isinstance(value, Path):
            (place := folder / "files" / str(len(list(folder.glob("files/*"))))).mkdir(parents=True)
            (shutil.copytree if value.is_dir() else shutil.copyfile)(value, place / value.name)
            return f"{DATA}/files/{place.name}/{value.name}"
        if value is None or isinstance(value, int | float | str):
            return value
        raise InputError(f"a parameter of {name} is a {type(value).__name__}, which a bundle cannot hold.")

    return {"use": name, "provider": registry.offers[kind][name].provider, "params": plain(component)}


def build_component(kind: str, entry: Mapping[str, Any], registry: Registry, folder: Path) -> Any:
    """A bundle only names plugins. Their code is the installed one."""
    if entry["use"] not in registry.offers[kind]:
        remedy = "Pass that file with --plugin" if entry["provider"].endswith(".py") else "Install that package"
        problems = "".join(f" {problem}" for problem in registry.problems)
        raise InputError(f"it needs the {kind[:-1]} '{entry['use']}' from {entry['provider']}. {remedy}.{problems}")
    return build(registry.load(kind, entry["use"]), entry["params"], entry["use"], folder)
