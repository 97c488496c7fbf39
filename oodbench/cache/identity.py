"""What makes a detector or backbone the same one as before.

Built-in plugins read nothing but their parameters and the data, so their source files and parameters tell what they
compute. Anyone else's code may read a file, a global or the environment. Its identity tells rows apart, but does not
vouch for an earlier fit: see `is_built_in`.
"""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oodbench.cache.digests import code_digest, digest, file_digest, library_versions
from oodbench.contract.component import Component
from oodbench.contract.parameters import plain_values
from oodbench.errors import InputError

_MODULE_INTERNALS = set(vars(torch.nn.Module()))
_DATA = (type(None), int, float, str, bytes, range, Enum, Path, np.generic, np.ndarray, torch.Tensor, torch.dtype)


def is_built_in(component: Component) -> bool:
    """Returns whether the component, and all that its parameters hold, is oodbench's own code or plain data.

    Only then may a fit of it serve a later run.
    """
    for ingredient in _ingredients(component):
        is_ours = isinstance(ingredient, type) and ingredient.__module__.partition(".")[0] in _built_in_packages()
        if not is_ours and not isinstance(ingredient, _DATA):
            return False
    return True


@functools.cache
def _built_in_packages() -> set[str]:
    plugins = metadata.distribution("oodbench").entry_points.select(group="oodbench")
    return {"oodbench", *(plugin.module for plugin in plugins)}


def _ingredients(value: Any) -> Iterator[Any]:
    """Yields the classes, data and other objects that a value is made of."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _ingredients(item)
    elif isinstance(value, torch.nn.Module):
        yield type(value)
    elif _is_dataclass_instance(value):
        yield type(value)
        yield from _ingredients(_settings(value))
    else:
        yield value


def _is_dataclass_instance(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _settings(instance: Any) -> dict[str, Any]:
    """Returns a dataclass's parameters; for a plain subclass of one, its attributes."""
    if "__dataclass_fields__" not in vars(type(instance)):
        return dict(vars(instance))
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance) if field.init}


class Identities:
    """Gives components their identities: digests of their code, parameters and files, each hashed once in a run."""

    def __init__(self, components: Iterable[Component] = ()) -> None:
        """`components` are all of the protocol's, so that their identities do not depend on which of them are run."""
        self._known: dict[Path | type, str] = {}
        self._libraries: dict[type, dict[str, str]] = {}
        self._namesakes: dict[str, list[object]] = {}
        for ingredient in _ingredients(list(components)):
            if not isinstance(ingredient, _DATA):
                self._name(ingredient)

    def libraries(self, *components: Component) -> dict[str, str]:
        """Returns the versions of the libraries that these compute with."""
        versions: dict[str, str] = {}
        for cls in _ingredients(components):
            if isinstance(cls, type) and issubclass(cls, Component):
                if cls not in self._libraries:
                    self._libraries[cls] = library_versions(cls)
                versions |= self._libraries[cls]
        return versions

    def of(self, component: Component, fit_only: bool = False) -> str:
        """Returns a digest of its code, parameters and files. `fit_only` leaves out the `scoring` parameters."""
        params = _settings(component)
        for field in dataclasses.fields(component):
            if fit_only and field.metadata.get("scoring"):
                params.pop(field.name, None)
        files = [copy for file in component.hub_files() for copy in file.fetch_all().values()]
        return digest(self._value([type(component), params, files]))

    def of_tensors(self, tensors: Mapping[str, torch.Tensor]) -> str:
        return digest(self._value(tensors))

    def _value(self, value: Any) -> Any:
        """Returns JSON values that stand for this value."""
        if isinstance(value, Path | type):
            if value not in self._known:
                self._known[value] = self._file_or_class(value)
            return self._known[value]
        if isinstance(value, torch.nn.Module):
            tensors = value.state_dict() | dict(value.named_buffers())
            return [[self._layer(layer) for layer in value.modules()], self._value(tensors)]
        if isinstance(value, Component):
            return self.of(value)
        if _is_dataclass_instance(value):
            return self._value(_settings(value))
        if isinstance(value, Mapping):
            return {str(key): self._value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self._value(item)) for item in value)
        if isinstance(value, _DATA):
            return _data_value(value)
        return [self._name(value), _source(value)]

    def _file_or_class(self, value: Path | type) -> str:
        if isinstance(value, type):
            methods = [_source(member) for member in vars(value).values()]  # a notebook's class has no file
            in_notebook = value.__module__ == "__main__"
            return digest(code_digest(value), self._name(value), methods if in_notebook else [])
        if not value.exists():
            raise InputError(f"{value} does not exist.")
        return file_digest(value)

    def _layer(self, layer: torch.nn.Module) -> str:
        """Returns a digest of one layer's class, plain attributes and hooks."""
        attributes = {}
        for name, value in vars(layer).items():
            if name not in _MODULE_INTERNALS:  # a path here is no parameter, and its file may be gone
                attributes[name] = [
                    str(ingredient) if isinstance(ingredient, Path) else ingredient
                    for ingredient in _ingredients(value)
                ]
        hooks = [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()]
        return digest(self._value([type(layer), attributes, hooks]))

    def _name(self, thing: object) -> str:
        """Returns the name of a class, function or object, numbered to tell it from others of that name."""
        named: Any = thing if hasattr(thing, "__qualname__") else type(thing)
        name = f"{getattr(named, '__module__', '')}.{named.__qualname__}"
        namesakes = self._namesakes.setdefault(name, [])
        if not any(other is thing for other in namesakes):
            namesakes.append(thing)
        number = next(index for index, other in enumerate(namesakes) if other is thing)
        return f"{name} {number}"


def _data_value(value: Any) -> Any:
    """Returns JSON values that stand for one of the `_DATA`. 1 and 1.0 are the same parameter."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray):
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int | float):
        return int(value) if float(value).is_integer() else value
    return repr(value)


def _source(thing: object) -> str:
    """Returns the text of a function, if this is one and Python still has it."""
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        with suppress(OSError, TypeError):
            return inspect.getsource(thing)
    return ""


def parameters(component: Any) -> dict[str, Any]:
    """Returns its parameters for run.json: plain values, with files by name alone."""

    return plain_values(component, lambda value: value.name if isinstance(value, Path) else type(value).__name__)
