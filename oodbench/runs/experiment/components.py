"""Builds a protocol's backbones, their trainers and its locator from plugins."""

from collections.abc import Mapping
from pathlib import Path

from oodbench.contract.backbone import Backbone
from oodbench.contract.locator import Locator
from oodbench.contract.trainer import Trainer
from oodbench.errors import InputError
from oodbench.protocol.schema import BackboneEntry, Protocol
from oodbench.protocol.validation import build, keys_of
from oodbench.registry import Registry
from oodbench.runs.experiment.blame import blaming
from oodbench.wording import plural


def build_backbones(protocol: Protocol, registry: Registry, data: Path) -> dict[str, Backbone]:
    """Returns the protocol's backbones by name. `data` is the data folder."""
    backbones = {}
    for name, entry in protocol.backbones.items():
        where = f"backbones.{name}"
        with blaming(f"{where}.use"):
            cls = registry.load("backbones", entry.use)
        params = dict(entry.model_extra or {})
        if params.get("trainer") is not None and keys_of(cls)["trainer"] == "trained_by":
            params["trainer"] = _build_trainer(params["trainer"], registry, data, f"{where}.trainer")
        backbones[name] = build(cls, params, where, data)
        if cls.takes not in ("any", protocol.input.kind):
            raise InputError(
                f"{where}: {entry.use} takes {plural(cls.takes)}, and input.kind is {protocol.input.kind}."
            )
    return backbones


def _build_trainer(entry: object, registry: Registry, data: Path, where: str) -> Trainer:
    """`entry` is a name, or `use` with the trainer's parameters beside it."""
    params = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
    use = str(params.pop("use", ""))
    with blaming(where):
        cls = registry.load("trainers", use)
    return build(cls, params, where, data)


def build_locator(entry: BackboneEntry, registry: Registry, data: Path) -> Locator:
    """Returns the locator that a protocol's `locator` names."""
    with blaming("locator.use"):
        cls = registry.load("locators", entry.use)
    return build(cls, entry.model_extra or {}, "locator", data)
