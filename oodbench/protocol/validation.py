"""Checks values against the schema or a plugin's fields, and words the outcome."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from oodbench.errors import InputError, describe, suggest
from oodbench.protocol.paths import locate

T = TypeVar("T")
Location = tuple[str | int, ...]


def problems(error: ValidationError, schema: type[BaseModel]) -> Iterator[tuple[Location, str]]:
    """Yields each mistake with its place. A misspelt key is not also reported as a missing one."""
    details = error.errors()
    misspelt = {detail["loc"][:-1] for detail in details if detail["type"] == "extra_forbidden"}
    for detail in details:
        where = detail["loc"]
        if detail["type"] == "extra_forbidden":
            yield where, f"unknown key. {suggest(where[-1], _keys_at(schema, where[:-1]))}"
        elif detail["type"] != "missing":
            yield where, _explain(detail)
        elif where[:-1] not in misspelt:
            yield where, "this key is required"


def first_problem(error: ValidationError, schema: type[BaseModel], place: str) -> str:
    """Returns the first mistake, after its dotted key. `place` is the key of the values that were checked."""
    where, problem = next(problems(error, schema))
    return f"{'.'.join(map(str, (place, *where)))}: {problem}"


def _explain(detail: Mapping[str, Any]) -> str:
    if detail["type"] == "model_type":
        return f"expected keys and values, not {detail['input']!r}"
    if detail["type"] == "value_error":
        return str(detail["msg"]).removeprefix("Value error, ")
    return f"{detail['msg']}, not {detail['input']!r}".replace("Input should be", "expected")


def _keys_at(schema: type[BaseModel], where: Location) -> list[str]:
    for part in where:
        if part in schema.model_fields:
            schema = next(_models(schema.model_fields[str(part)].annotation), schema)
    return list(schema.model_fields) if where else [*schema.model_fields, "extends", "profiles"]


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)


def keys_of(cls: Any) -> dict[str, str]:
    """Returns the dataclass's fields by the keys that set them. Of two with one key, the subclass's own wins."""
    return {field.metadata.get("key", field.name): field.name for field in dataclasses.fields(cls) if field.init}


def build(cls: type[T], params: Mapping[str, Any], where: str, data: Path, base: Any = None) -> T:
    """Makes the dataclass `cls` with `params` over its defaults, or over `base`. A nested one may be given in part."""
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}  # type: ignore[arg-type]
    values = {name: getattr(base, name) for name in fields} if base is not None else {}
    hints = typing.get_type_hints(cls) if params else {}
    keys = keys_of(cls)
    for key, value in params.items():
        name = keys.get(key, key)
        if name not in fields:
            raise InputError(f"{where}.{key}: unknown parameter. {suggest(key, keys)}")
        field = fields[name]
        default = field.default_factory() if callable(field.default_factory) else field.default
        values[name] = _checked_value(value, hints[name], values.get(name, default), f"{where}.{key}", data)
    try:
        return cls(**values)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from error
    except TypeError as error:
        raise InputError(f"{where}: {describe(error)}") from error


def _checked_value(value: Any, hint: Any, default: Any, where: str, data: Path) -> Any:
    """Returns one parameter's value as the type that its field has."""
    if dataclasses.is_dataclass(default) and isinstance(value, Mapping):
        return build(type(default), value, where, data, default)
    if isinstance(value, str) and Path in (hint, *typing.get_args(hint)):
        return locate(value, data)
    # Within a tuple, since pydantic takes no config for a type that is a dataclass.
    adapter = TypeAdapter(tuple[hint], config=ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python((value,))[0]
    except ValidationError as error:
        raise InputError(f"{where}: {_explain(error.errors()[0])}") from error
