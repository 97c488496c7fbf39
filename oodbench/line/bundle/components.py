"""A detector, backbone or locator as a bundle holds it: by its registered name, with its parameters and files."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oodbench.contract.component import Component
from oodbench.errors import InputError
from oodbench.protocol.paths import DATA
from oodbench.protocol.validation import build
from oodbench.registry import Registry


def describe_component(
    kind: str, component: Component, registry: Registry, folder: Path, instead: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Returns its registered name and its parameters. The files that it reads are copied into `folder`."""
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
