"""What a fit leaves on a detector, as safetensors."""

import dataclasses
import functools
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from oodbench.contract.detector import Detector
from oodbench.engine.accelerator import to_device
from oodbench.files.atomic import read_arrays, write_safetensors


class Unstorable(Exception):
    """The detector holds something that only a pickle could store."""


def write_tensors(target: Path, tensors: Mapping[str, Tensor], info: Mapping[str, Any]) -> None:
    copies = {
        name: t.detach().to("cpu", memory_format=torch.contiguous_format, copy=True) for name, t in tensors.items()
    }
    write_safetensors(target, save, copies, info)


def read_tensors(source: Path) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    return read_arrays(source, "pt")


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def below(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.partition("/")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}


def modules_of(detector: Detector) -> list[nn.Module]:
    """Returns the torch modules among the detector's own attributes."""
    return [value for value in vars(detector).values() if isinstance(value, nn.Module)]


def capture(detector: Detector, built: Set[str]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Tensors and plain values. `built` names the attributes that `setup` made, and will make again."""
    tensors: dict[str, Tensor] = {}
    values: dict[str, Any] = {}
    given = {"context", *(field.name for field in dataclasses.fields(detector) if field.init)}
    for name, value in vars(detector).items():
        if name in given or (name in built and callable(value) and not isinstance(value, nn.Module)):
            continue
        if isinstance(getattr(type(detector), name, None), functools.cached_property):  # it will be computed again
            continue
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


def restore(detector: Detector, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
    """Puts captured tensors and values onto a detector that has been set up."""
    for name, value in vars(detector).items():
        if isinstance(value, nn.Module) and (weights := below(name, tensors)):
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
