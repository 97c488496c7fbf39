"""Finds plugins and what they offer. A faulty plugin becomes a line in `problems` and affects no other."""

import functools
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from oodbench import hooks, pickling
from oodbench.contract.backbone import Backbone
from oodbench.contract.dataset import Dataset
from oodbench.contract.detector import Detector
from oodbench.contract.kinds import SampleKind
from oodbench.contract.locator import Locator
from oodbench.contract.trainer import Trainer
from oodbench.errors import InputError, describe, suggest

KINDS = ("detectors", "backbones", "locators", "kinds", "datasets", "formats", "metrics", "protocols", "trainers")
_BASES = {"detectors": Detector, "backbones": Backbone, "locators": Locator, "trainers": Trainer, "kinds": SampleKind}
_OF_THE_CORE = {
    "kinds": {
        "image": "oodbench.data.images.kind:Images",
        "text": "oodbench.data.text.kind:Text",
        "tensor": "oodbench.data.tensors:Tensors",
        "vectors": "oodbench.data.vectors.kind:Vectors",
    },
    "backbones": {"stored": "oodbench.engine.backbones.stored:StoredOutputs"},
}


class BrokenPlugin(InputError):
    """Something that a plugin registered cannot be loaded."""


@dataclass(frozen=True)
class Offer:
    """Something that a plugin has registered."""

    target: object  # the thing itself, or "module:name"
    provider: str  # the package or file that offers it


class Registry:
    """All that the installed plugins and these plugin files offer, by kind, such as "detectors", and by name."""

    def __init__(self, files: Iterable[str | Path] = (), with_installed: bool = True, module: Any = None) -> None:
        self.module = module  # a user's own network, for a file that has its weights and not its code
        self.problems: list[str] = []
        self.offers: dict[str, dict[str, Offer]] = {kind: {} for kind in KINDS}
        for kind, targets in _OF_THE_CORE.items():
            self.offers[kind] = {name: Offer(target, "oodbench") for name, target in targets.items()}
        self.folders: list[Path] = []  # in which the plugins' modules lie
        self._starter_hooks: list[Any] = []
        points = entry_points(group="oodbench") if with_installed else ()
        installed = [(point.dist.name if point.dist else point.name, point) for point in points]
        # Built-in names come first, so that installing a package never changes what a protocol means.
        for provider, point in sorted(installed, key=lambda pair: (pair[0] != "oodbench", pair[0], pair[1].name)):
            try:
                self._add(point.load(), provider)
            except (Exception, SystemExit) as error:
                self.problems.append(f"Plugin '{point.name}' of {provider} is broken: {describe(error)}")
        for file in map(Path, files):
            if not file.is_file():
                raise InputError(f"Plugin file {file} does not exist.")
            try:
                self._add(pickling.run_plugin_file(file.stem, str(file.resolve()), file.read_bytes()), file.name)
            except (Exception, SystemExit) as error:
                self.problems.append(f"Plugin {file} is broken: {describe(error)}")

    def _add(self, plugin: object, provider: str) -> None:
        manager = pluggy.PluginManager("oodbench")
        manager.add_hookspecs(hooks)
        manager.register(plugin, provider)
        manager.check_pending()
        found = {kind: getattr(manager.hook, f"oodbench_{kind}")() for kind in KINDS}
        if not manager.get_hookcallers(plugin):
            raise TypeError("it implements no hook; mark one with @oodbench.hookimpl")
        file = getattr(plugin, "__file__", None)
        if file:
            self.folders.append(Path(file).parent)
        self._starter_hooks.append(manager.hook.oodbench_starters)
        for kind, results in found.items():
            for offers in results:
                if not isinstance(offers, Mapping):
                    raise TypeError(f"oodbench_{kind} must return a dict, not a {type(offers).__name__}")
                for name, target in offers.items():
                    self._offer(kind, name, Offer(target, provider))

    def _offer(self, kind: str, name: str, offer: Offer) -> None:
        taken = self.offers[kind].setdefault(name, offer)
        if taken is not offer:
            self.problems.append(
                f"The {kind[:-1]} '{name}' of {offer.provider} is ignored: {taken.provider} has that name."
            )

    def starters(self, facts: object) -> list[Mapping[str, Any]]:
        """Returns what each plugin proposes for `oodbench init`."""
        return [starter for hook in self._starter_hooks for starter in hook(facts=facts)]

    def name_of(self, kind: str, cls: type) -> str | None:
        """Returns the name under which this class is offered. Only offers of a class of the same name are imported."""
        for name, offer in self.offers[kind].items():
            named = isinstance(offer.target, str) and offer.target.endswith(cls.__name__)
            if offer.target is cls or (named and pkgutil.resolve_name(str(offer.target)) is cls):
                return name
        return None

    def load(self, kind: str, name: str) -> Any:
        """Returns what is offered under this name, and imports it if need be."""
        offer = self.offers[kind].get(name)
        if offer is None:
            raise InputError(f"unknown {kind[:-1]} '{name}'. {suggest(name, self.offers[kind])}")
        what = f"the {kind[:-1]} '{name}' of {offer.provider}"
        try:
            target = pkgutil.resolve_name(offer.target) if isinstance(offer.target, str) else offer.target
        except (Exception, SystemExit) as error:
            raise BrokenPlugin(f"{what} cannot be loaded: {describe(error)}") from error
        if kind in _BASES and not (isinstance(target, type) and issubclass(target, _BASES[kind])):
            raise BrokenPlugin(f"{what} is not a subclass of oodbench.{_BASES[kind].__name__}")
        if kind == "datasets" and not isinstance(target, Dataset):
            raise BrokenPlugin(f"{what} is not an instance of oodbench.Dataset")
        return target


@functools.cache
def installed() -> Registry:
    """Returns the registry of the installed plugins, without any plugin files."""
    return Registry()
