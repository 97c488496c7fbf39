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
from oodbench.line.bundle.record import ComponentRecord
from oodbench.protocol.members import with_members_built
from oodbench.protocol.paths import DATA
from oodbench.protocol.validation import build
from oodbench.registry import Registry

HUB_FOLDER = "hub"  # in a bundle: its copies of pretrained files


def save_component(
    kind: str, component: Component, registry: Registry, folder: Path, instead: Mapping[str, Any] | None = None
) -> ComponentRecord:
    """Copies the files that a component reads into a bundle's folder, and returns its record.

    `kind` is one of the registry's, such as "detectors". `instead` has values that replace those of its fields.
    """
    name = _registered_name(kind, component, registry)
    with_members = list(with_descendants(component)) if isinstance(component, Detector) else [component]
    for one in with_members:
        _copy_hub_files(one, folder)

    fields = {field.name: getattr(component, field.name) for field in dataclasses.fields(component) if field.init}
    params = plain_values(fields | dict(instead or {}), lambda value: _copy_file(value, name, folder))
    offers = registry.offers[kind]
    record = ComponentRecord(use=name, provider=offers[name].provider, params=params)
    member_names = [_registered_name(kind, member, registry) for member in with_members[1:]]
    if member_names:
        record.member_providers = {member: offers[member].provider for member in member_names}
    return record


def build_component(kind: str, record: ComponentRecord, registry: Registry, folder: Path) -> Any:
    """Builds a component from its record, with the installed plugin's code and the files in a bundle's folder."""
    for name, provider in {record.use: record.provider, **record.member_providers}.items():
        require_plugin(kind, name, provider, registry)
    component = build(registry.load(kind, record.use), record.params, record.use, folder)
    if isinstance(component, Detector):
        return with_members_built(component, record.use, registry, folder)
    return component


def require_plugin(kind: str, name: str, provider: str, registry: Registry) -> None:
    """Raises an error that names the plugin, unless the registry offers what a bundle needs of it."""
    if name in registry.offers[kind]:
        return
    remedy = "Pass that file with --plugin" if provider.endswith(".py") else "Install that package"
    problems = "".join(f" {problem}" for problem in registry.problems)
    raise InputError(f"it needs the {kind.removesuffix('s')} '{name}' from {provider}. {remedy}.{problems}")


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
        for name, copy in file.fetch_all().items():
            target = folder / HUB_FOLDER / file.repo / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(copy, target)


def _copy_file(value: Any, owner: str, folder: Path) -> str:
    """Copies the file or folder that a parameter names into the bundle, and returns the parameter's value there."""
    if not isinstance(value, Path):
        raise InputError(f"a parameter of {owner} is a {type(value).__name__}, which a bundle cannot hold.")
    number = len(list(folder.glob("files/*")))
    place = f"files/{number}/{value.name}"
    (folder / place).parent.mkdir(parents=True)
    if value.is_dir():
        shutil.copytree(value, folder / place)
    else:
        shutil.copyfile(value, folder / place)
    return f"{DATA}/{place}"
