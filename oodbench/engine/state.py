"""What a fit leaves on a detector, as safetensors."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from oodbench.contract.detector import Detector
from oodbench.engine.accelerator import to_device
from oodbench.files.arrays import read_arrays, write_safetensors


class Unstorable(Exception):
    """The detector holds something that only a pickle could store."""


def write_tensors(target: Path, tensors: Mapping[str, Tensor], info: Mapping[str, Any]) -> None:
    """Writes tensors and JSON values as one safetensors file, whole or not at all."""
    copies = {
        name: t.detach().to("cpu", memory_format=torch.contiguous_format, copy=True) for name, t in tensors.items()
    }
    write_safetensors(target, save, copies, info)


def read_tensors(source: Path) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    """Returns what `write_tensors` wrote, or None if the file is missing or damaged."""
    return read_arrays(source, "pt")


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Returns the tensors with "prefix/" before their names."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def below(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Returns those that `prefixed` gave this prefix, under their own names."""
    return {name.partition("/")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}


def modules_of(detector: Detector) -> list[nn.Module]:
    """Returns the torch modules among the detector's own attributes."""
    return [value for value in vars(detector).values() if isinstance(value, nn.Module)]


def capture(detector: Detector, built: Set[str]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Returns the tensors and the JSON values on a detector. `built` names the attributes that `setup` made."""
    tensors: dict[str, Tensor] = {}
    values: dict[str, Any] = {}
    for name, value in _learnt_attributes(detector, built):
        if isinstance(value, Tensor):
            tensors[name] = value
        elif isinstance(value, nn.Module) and name in built:
            tensors |= prefixed(name, value.state_dict())
        elif _is_plain(value):
            values[name] = value
        else:
            raise Unstorable(
                f"self.{name} is a {type(value).__name__}; keep tensors and JSON values, and build modules in setup"
            )
    return tensors, values


def _learnt_attributes(detector: Detector, built: Set[str]) -> Iterator[tuple[str, Any]]:
    """Yields the attributes but for the parameters, and those that `setup` or a cached property makes again."""
    given = {"context", *(field.name for field in dataclasses.fields(detector) if field.init)}
    for name, value in vars(detector).items():
        is_built_function = name in built and callable(value) and not isinstance(value, nn.Module)
        is_cached_property = isinstance(getattr(type(detector), name, None), functools.cached_property)
        if name not in given and not is_built_function and not is_cached_property:
            yield name, value


def restore(detector: Detector, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
    """Puts captured tensors and values onto a detector that has been set up."""
    for name, value in vars(detector).items():
        weights = below(name, tensors)
        if weights and isinstance(value, nn.Module):
            value.load_state_dict(weights)
    device = detector.context.device
    loose = {name: to_device(tensor, device) for name, tensor in tensors.items() if "/" not in name}
    vars(detector).update(loose, **values)


def _is_plain(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_plain, value))
    if type(value) is dict:
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    return value is None or isinstance(value, int | float | str)
