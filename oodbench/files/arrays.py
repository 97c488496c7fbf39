"""Arrays with a JSON header, as safetensors files with a checksum."""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from oodbench.files.atomic import atomic


def write_arrays(target: Path, arrays: Mapping[str, Any], info: Mapping[str, Any]) -> None:
    """Writes NumPy arrays and a JSON header as a safetensors file."""
    from safetensors.numpy import save

    write_safetensors(target, save, {name: array.copy(order="C") for name, array in arrays.items()}, info)


def write_safetensors(target: Path, save: Callable[..., bytes], arrays: Mapping[str, Any], info: Any) -> None:
    """Writes arrays with safetensors' `save` for their library, and adds the checksum that the format lacks."""
    text = json.dumps(info)
    content = save(arrays, {"info": text, "crc32": _checksum(arrays, text)})
    with atomic(target) as partial:
        partial.write_bytes(content)


def _checksum(arrays: Mapping[str, Any], text: str) -> str:
    value = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name} {tuple(array.shape)}".encode(), value)
        if hasattr(array, "untyped_storage"):  # a tensor, perhaps of a type that NumPy lacks
            import torch

            array = array.reshape(-1).view(torch.uint8).numpy()
        value = zlib.crc32(array.reshape(-1), value)
    return f"{value:08x}"


def read_arrays(source: Path, framework: str = "numpy") -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Returns what `write_arrays` wrote. None if the file is missing or damaged, so that the caller rebuilds it."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(source, framework) as file:
            header = file.metadata() or {}
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if framework == "pt":  # these are views of the mapped file, which Windows could then not replace or delete
            arrays = {name: tensor.clone() for name, tensor in arrays.items()}
        if header["crc32"] != _checksum(arrays, header["info"]):
            return None
        return arrays, json.loads(header["info"])
    except (FileNotFoundError, SafetensorError, ValueError, KeyError):
        return None
