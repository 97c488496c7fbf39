"""Loads weights as users bring them, without running code from the file."""

import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from oodbench.engine.backbones import foreign_checkpoints
from oodbench.errors import InputError, describe

_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|avg|averaged?)(?![a-z])", re.IGNORECASE)
# What torch.compile, DataParallel, DDP, FSDP, activation checkpointing and Fabric add to the names of what they wrap.
_WRAPPERS = {
    "_orig_mod",
    "module",
    "_fsdp_wrapped_module",
    "_fpw_module",
    "_checkpoint_wrapped_module",
    "_forward_module",
    "_original_module",
}


def load_checkpoint(module: nn.Module, path: Path, rename: Callable[[str], str], key: str | None = None) -> list[str]:
    """Nesting, prefixes and wrappers are looked through. A missing, extra or misshapen layer is an error.

    `key` chooses among several sets of weights. Returns what the user should be told of that choice.
    """
    state = module.state_dict()
    own_names = _by_plain_name(state)
    expected = {plain: state[name] for plain, name in own_names.items()}
    stored = _read(path)
    found = {rename(plain): stored[name] for plain, name in _by_plain_name(stored).items()}
    counts = Counter(name[:cut] for name in found for cut in _cuts(name) if name[cut:] in expected)
    prefix, notes = _choose(counts, key, path)
    weights = {name.removeprefix(prefix): tensor for name, tensor in found.items() if name.startswith(prefix)}
    problems = {
        "lacks": [key for key in expected if key not in weights and not key.endswith("num_batches_tracked")],
        "has no place in the network for": [
            k for k in weights if k not in expected and k.endswith((".weight", ".bias"))
        ],
        "has another shape for": [
            f"{key} ({list(weights[key].shape)}, not {list(tensor.shape)})"
            for key, tensor in expected.items()
            if key in weights and weights[key].shape != tensor.shape
        ],
    }
    for problem, keys in problems.items():
        if keys:
            more = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
            raise InputError(f"{path} {problem} {', '.join(keys[:3])}{more}. Is it for this network?")
    layers = {_plain(name) for name, _ in module.named_modules()}
    if unused := [name for name in weights if name not in expected and name.rpartition(".")[0] in layers]:
        notes.append(f"the network has no place for {', '.join(unused[:3])} of {path.name}, which is left out.")
    module.load_state_dict({own_names[key]: weights.get(key, tensor) for key, tensor in expected.items()})
    return notes


def _plain(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def _by_plain_name(names: Collection[str]) -> dict[str, str]:
    """Returns each name under its form without wrappers. Names that only a wrapper tells apart stay as they are."""
    counts = Counter(map(_plain, names))
    return {_plain(name) if counts[_plain(name)] == 1 else name: name for name in names}


def _read(path: Path) -> dict[str, Tensor]:
    """Returns the file's tensors by their dotted names."""
    advice = (
        f"{path} is damaged, or holds objects that cannot be loaded safely. Save the weights alone, with "
        "torch.save(model.state_dict(), path)."
    )
    try:
        if path.suffix == ".safetensors":
            content = load_file(path)
        elif zipfile.is_zipfile(path) and not torch.serialization.get_unsafe_globals_in_checkpoint(path):
            content = torch.load(path, map_location="cpu", weights_only=True)
        else:
            content = foreign_checkpoints.read(path)
    except Exception as error:
        raise InputError(f"{advice} ({describe(error)[:120]})") from error
    if not (tensors := dict(_tensors(content, ""))):
        raise InputError(advice)
    return tensors


def _choose(counts: Counter[str], key: str | None, path: Path) -> tuple[str, list[str]]:
    """Returns the prefix under which the most weights lie. Of several, plain weights come before averaged ones."""
    most = max(counts.values(), default=0)
    prefixes = [prefix for prefix, count in counts.items() if count >= most / 2] or [""]
    prefixes.sort(key=lambda prefix: (bool(_AVERAGED.search(prefix)), -counts[prefix]))
    names = ", ".join(f"'{prefix.removesuffix('.')}'" for prefix in prefixes)
    chosen = prefixes
    if key is not None:
        chosen = [prefix for prefix in prefixes if prefix.startswith((f"{key}.", f"{_plain(key)}."))]
        if not chosen and not _plain(key) and "" in prefixes:  # DeepSpeed keeps the weights under "module"
            chosen = [""]
    if not chosen:
        raise InputError(f"weights_key: {path} has no weights under '{key}', only under {names}.")
    if len(prefixes) == 1:
        return chosen[0], []
    taken = chosen[0].removesuffix(".")
    return chosen[0], [f"{path.name} has weights under {names}. '{taken}' is used; `weights_key` chooses."]


def _tensors(content: Any, prefix: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(content, list | tuple):
        content = dict(enumerate(content))
    for key, value in content.items() if isinstance(content, Mapping) else ():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        else:
            yield from _tensors(value, f"{prefix}{key}.")


def _cuts(key: str) -> list[int]:
    return [0, *(index + 1 for index, character in enumerate(key) if character == ".")]
