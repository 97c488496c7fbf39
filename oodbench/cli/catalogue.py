"""What `oodbench list` says about a detector.

Importing a detector imports torch, which takes seconds. So its class is outlined from the source: the same bases,
docstring and fields, without methods. A class whose source is not plain enough for that is imported.
"""

import ast
import builtins
import dataclasses
import functools
import inspect
import json
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from oodbench.contract.detector import Detector, scoring
from oodbench.contract.fitting import Training
from oodbench.errors import InputError
from oodbench.registry import Registry

_QUICK_TO_IMPORT = ("oodbench", "dataclasses")
_SAFE_TO_CALL = (dataclasses.dataclass, dataclasses.field, scoring, Training)


def describe_detector(registry: Registry, name: str) -> dict[str, Any]:
    offer = registry.offers["detectors"][name]
    try:
        found = from_class(_look_up(*str(offer.target).split(":")))
    except Exception:  # the plugin offers the class itself, or only running its code would tell
        try:
            found = from_class(registry.load("detectors", name))
        except InputError as error:
            found = from_class(Detector) | {"summary": str(error)}
    return found | {"needs": sorted(found["needs"]), "uses": sorted(found["uses"]), "package": offer.provider}


def from_class(cls: Any) -> dict[str, Any]:
    params = {field.name: _default_text(field) for field in dataclasses.fields(cls) if field.init}
    summary = (inspect.getdoc(cls) or "").partition("\n")[0]
    return {"summary": summary, "needs": cls.needs, "uses": cls.uses, "citation": cls.citation, "params": params}


def _default_text(field: dataclasses.Field[Any]) -> str:
    """Returns the default as it would be typed in a protocol, or "…" for a block of settings."""
    value = field.default_factory() if callable(field.default_factory) else field.default
    try:
        return json.dumps(value)
    except TypeError:
        return "required" if value is dataclasses.MISSING else "…"


@functools.cache
def _look_up(module: str, name: str) -> Any:
    """Returns the constant, or the outline of the class, that a module has under this name."""
    if module in _QUICK_TO_IMPORT:
        return getattr(import_module(module), name)
    for line in reversed(_source(module)):
        match line:
            case ast.ClassDef() if line.name == name:
                return _outline(line, module)
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value) if target == name:
                return _evaluate(value, module)
            case ast.ImportFrom(str(origin), aliases, 0):
                for alias in aliases:
                    if (alias.asname or alias.name) == name:
                        return _look_up(origin, alias.name)
    return getattr(builtins, name)


def _outline(node: ast.ClassDef, module: str) -> type:
    body: dict[str, Any] = {"__doc__": ast.get_docstring(node), "__annotations__": {}}
    for line in node.body:
        match line:
            case ast.AnnAssign(ast.Name(name), hint, value) if "ClassVar" not in ast.unparse(hint):
                body["__annotations__"][name] = Any
                body[name] = _evaluate(value, module)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if name in ("needs", "uses", "citation"):
                    body[name] = _evaluate(value, module)
    cls = type(node.name, tuple(_evaluate(base, module) for base in node.bases), body)
    for decorator in node.decorator_list:
        cls = _evaluate(decorator, module)(cls)
    return cls


def _evaluate(node: Any, module: str) -> Any:
    """Returns the value of a literal, a name or a call that declares a field. Anything else raises an error."""
    match node:
        case ast.Name(name):
            return _look_up(module, name)
        case ast.Attribute(ast.Name(package), name) if package in _QUICK_TO_IMPORT:
            return _look_up(package, name)
        case ast.Tuple(items):
            return tuple(_evaluate(item, module) for item in items)
        case ast.Call(function, arguments, keywords) if _evaluate(function, module) in _SAFE_TO_CALL:
            named = {str(keyword.arg): _evaluate(keyword.value, module) for keyword in keywords}
            return _evaluate(function, module)(*(_evaluate(argument, module) for argument in arguments), **named)
    return ast.literal_eval(node)


@functools.cache
def _source(module: str) -> list[ast.stmt]:
    spec: Any = find_spec(module)
    return ast.parse(Path(spec.origin).read_bytes()).body
