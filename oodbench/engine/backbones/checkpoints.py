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
    """Gives the module the weights in a file, wherever they are nested and whatever wrapped them.

    A missing, extra or misshapen layer is an error. `rename` gives the module's name for one in the file, and `key`
    chooses among several sets of weights. Returns notes for the user on what was chosen or left out.
    """
    state = module.state_dict()
    own_names = _by_plain_name(state)
    expected = {plain: state[name] for plain, name in own_names.items()}
    stored = read_weights(path)
    found = {rename(plain): stored[name] for plain, name in _by_plain_name(stored).items()}
    prefix, notes = _choose(_count_prefixes(found, expected), key, path)
    weights = {name.removeprefix(prefix): tensor for name, tensor in found.items() if name.startswith(prefix)}
    _require_match(weights, expected, path)
    layers = {_plain(name) for name, _ in module.named_modules()}
    unused = [name for name in weights if name not in expected and name.rpartition(".")[0] in layers]
    if unused:
        notes.append(f"the network has no place for {', '.join(unused[:3])} of {path.name}, which is left out.")
    module.load_state_dict({own_names[name]: weights.get(name, tensor) for name, tensor in expected.items()})
    return notes


def _count_prefixes(found: Collection[str], expected: Collection[str]) -> Counter[str]:
    """Returns how many of the expected names are found under each prefix, such as "model." or none."""
    counts: Counter[str] = Counter()
    for name in found:
        cuts = [0, *(dot.end() for dot in re.finditer(r"\.", name))]
        counts.update(name[:cut] for cut in cuts if name[cut:] in expected)
    return counts


def _require_match(weights: Mapping[str, Tensor], expected: Mapping[str, Tensor], path: Path) -> None:
    """Refuses weights that are not those of this network."""
    missing = [name for name in expected if name not in weights and not name.endswith("num_batches_tracked")]
    extra = [name for name in weights if name not in expected and name.endswith((".weight", ".bias"))]
    misshapen = [
        f"{name} ({list(weights[name].shape)}, not {list(tensor.shape)})"
        for name, tensor in expected.items()
        if name in weights and weights[name].shape != tensor.shape
    ]
    problems = {"lacks": missing, "has no place in the network for": extra, "has another shape for": misshapen}
    for problem, names in problems.items():
        if names:
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            raise InputError(f"{path} {problem} {', '.join(names[:3])}{more}. Is it for this network?")


def _plain(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def _by_plain_name(names: Collection[str]) -> dict[str, str]:
    """Returns each name under its form without wrappers. Names that only a wrapper tells apart stay as they are."""
    counts = Counter(map(_plain, names))
    return {_plain(name) if counts[_plain(name)] == 1 else name: name for name in names}


def read_weights(path: Path) -> dict[str, Tensor]:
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
    tensors = dict(_tensors(content, ""))
    if not tensors:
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
