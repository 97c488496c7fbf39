"""A detector, backbone or locator as a bundle holds it: by its registered name, with its parameters and files."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oodbench.contract.component import Component
from oodbench.contract.detector import Detector
from oodbench.contract.members import with_descendants
from oodbench.contract.parameters import plain_values
from oodbench.errors import InputError
from oodbench.protocol.members import with_members_built
from oodbench.protocol.paths import DATA
from oodbench.protocol.validation import build
from oodbench.registry import Registry


def describe_component(
    kind: str, component: Component, registry: Registry, folder: Path, instead: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Returns its registered name and its parameters. The files that it reads are copied into `folder`."""
    name = _registered_name(kind, component, registry)
    for one in with_descendants(component) if isinstance(component, Detector) else [component]:
        _registered_name(kind, one, registry)
        _copy_hub_files(one, folder)

    def copy_file(value: Any) -> str:
        if not isinstance(value, Path):
            raise InputError(f"a parameter of {name} is a {type(value).__name__}, which a bundle cannot hold.")
        place = folder / "files" / str(len(list(folder.glob("files/*"))))
        place.mkdir(parents=True)
        (shutil.copytree if value.is_dir() else shutil.copyfile)(value, place / value.name)
        return f"{DATA}/files/{place.name}/{value.name}"

    fields = {field.name: getattr(component, field.name) for field in dataclasses.fields(component) if field.init}
    params = plain_values(fields | dict(instead or {}), copy_file)
    return {"use": name, "provider": registry.offers[kind][name].provider, "params": params}


def _registered_name(kind: str, component: Component, registry: Registry) -> str:
    name = registry.name_of(kind, type(component))
    if not name:
        raise InputError(
            f"{type(component).__name__} is not among the {kind} of any plugin, so a bundle could not name it. "
            f"Register it with the hook oodbench_{kind}."
        )
    return name


def _copy_hub_files(component: Component, folder: Path) -> None:
    for file in component.hub_files():
        target = folder / "hub" / file.repo / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file.fetch(), target)


def build_component(kind: str, entry: Mapping[str, Any], registry: Registry, folder: Path) -> Any:
    """A bundle only names plugins. Their code is the installed one."""
    if entry["use"] not in registry.offers[kind]:
        remedy = "Pass that file with --plugin" if entry["provider"].endswith(".py") else "Install that package"
        problems = "".join(f" {problem}" for problem in registry.problems)
        raise InputError(f"it needs the {kind[:-1]} '{entry['use']}' from {entry['provider']}. {remedy}.{problems}")
    component = build(registry.load(kind, entry["use"]), entry["params"], entry["use"], folder)
    if isinstance(component, Detector):
        return with_members_built(component, entry["use"], registry, folder)
    return component
