"""What `oodbench list` says about a detector. It reads the source where it can, because importing torch is slow."""

import ast
import dataclasses
import functools
import inspect
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from oodbench.errors import InputError
from oodbench.registry import Registry


class _Dynamic(Exception):
    """Only running the code would tell."""


def describe_detector(registry: Registry, name: str) -> dict[str, Any]:
    offer = registry.offers["detectors"][name]
    try:
        if not (isinstance(offer.target, str) and ":" in offer.target):
            raise _Dynamic
        found = _from_source(*offer.target.split(":"))
    except (_Dynamic, ImportError, SyntaxError, ValueError, OSError):
        try:
            found = from_class(registry.load("detectors", name))
        except InputError as error:
            found = _blank() | {"summary": str(error)}
    return found | {"needs": sorted(found["needs"]), "uses": sorted(found["uses"]), "package": offer.provider}


def from_class(cls: Any) -> dict[str, Any]:
    fields = [field for field in dataclasses.fields(cls) if field.init]
    defaults = {f.name: f.default_factory() if callable(f.default_factory) else f.default for f in fields}
    found = {"summary": (inspect.getdoc(cls) or "").partition("\n")[0], "needs": cls.needs, "uses": cls.uses}
    return found | {"citation": cls.citation, "params": {name: _shown(value) for name, value in defaults.items()}}


def _shown(value: Any) -> str:
    """As it would be typed in a protocol; "…" for a block of settings."""
    try:
        return json.dumps(value)
    except TypeError:
        return "required" if value is dataclasses.MISSING else "…"


def _blank() -> dict[str, Any]:
    return {"summary": "", "needs": (), "uses": (), "citation": "", "params": {}}


def _from_source(module: str, name: str) -> dict[str, Any]:
    if module == "oodbench" and name == "Detector":
        return _blank()
    node = _names(module).get(name)
    if isinstance(node, tuple):
        return _from_source(*node)
    if not (isinstance(node, ast.ClassDef) and len(node.bases) == 1):
        raise _Dynamic
    base = ast.unparse(node.bases[0])
    found = _blank() if base == "oodbench.Detector" else _from_source(module, base)
    found["summary"] = (ast.get_docstring(node) or found["summary"]).partition("\n")[0]
    for line in node.body:
        if isinstance(line, ast.Assign | ast.AnnAssign):
            key = ast.unparse(line.targets[0] if isinstance(line, ast.Assign) else line.target)
            if key in ("needs", "uses", "citation") and line.value:
                found[key] = _value(line.value, module)
            elif isinstance(line, ast.AnnAssign) and "ClassVar" not in ast.unparse(line.annotation):
                found["params"][key] = _shown(_value(line.value, module) if line.value else dataclasses.MISSING)
    return found


def _value(node: ast.expr, module: str) -> Any:
    if isinstance(node, ast.Call):
        called = ast.unparse(node).removeprefix("oodbench.")
        if called.startswith("scoring("):
            return _value(node.args[0], module)
        return (
            {}
            if called == "field(default_factory=dict)"
            else ...
            if called.startswith("Training(")
            else ast.literal_eval(node)
        )
    if isinstance(node, ast.Tuple):
        return [_value(item, module) for item in node.elts]
    if isinstance(node, ast.Name):
        if isinstance(meant := _names(module).get(node.id), tuple):
            return _value(ast.Name(meant[1]), meant[0])
        if isinstance(meant, ast.expr):
            return _value(meant, module)
    return ast.literal_eval(node)


@functools.cache
def _names(module: str) -> dict[str, Any]:
    """What each name at the top of a module is: a class, an expression, or a module and a name in that."""
    if not ((spec := find_spec(module)) and spec.origin):
        raise _Dynamic
    names: dict[str, Any] = {}
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        if isinstance(node, ast.ClassDef):
            names[node.name] = node
        elif isinstance(node, ast.Assign):
            names[ast.unparse(node.targets[0])] = node.value
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names |= {alias.asname or alias.name: (node.module, alias.name) for alias in node.names}
    return names
