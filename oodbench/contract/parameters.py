"""A component's parameters as JSON values, in the form in which a protocol would give them."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from oodbench.contract.members import Member


def plain_values(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Returns a component, or the value of a parameter, as JSON values. `convert` gets files and other objects."""
    if isinstance(value, Member):
        params = plain_values(value.detector, convert)
        return {"use": value.name, "params": params, "backbone": list(value.backbones) or None}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {name: plain_values(getattr(value, name), convert) for name in names}
    if isinstance(value, Mapping):
        return {str(key): plain_values(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain_values(item, convert) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    return convert(value)
