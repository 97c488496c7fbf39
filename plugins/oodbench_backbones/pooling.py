"""The steps of a sentence-transformers model after its transformer, built from the files that describe them."""

import json
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

import oodbench


def _weighted_mean(tokens: Tensor, weights: Tensor) -> Tensor:
    return (tokens * weights).sum(1) / weights.sum(1)


# From N×length×width tokens and their N×length×1 mask, with the padding on the right.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, mask: tokens[:, 0],
    "max": lambda tokens, mask: tokens.masked_fill(mask == 0, -torch.inf).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda tokens, mask: (tokens * mask).sum(1) / mask.sum(1).sqrt(),
    "weightedmean": lambda tokens, mask: _weighted_mean(tokens, mask * mask.cumsum(1)),
    "lasttoken": lambda tokens, mask: _weighted_mean(tokens, mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))),
}
_SWITCHES = {  # the older form of `pooling_mode`, in the order in which the results are joined
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU, "Sigmoid": nn.Sigmoid}


class Pooled(nn.Module):
    """A transformer whose tokens are pooled in each of `modes`, joined, and passed through `steps`."""

    def __init__(self, transformer: nn.Module, modes: Sequence[str], steps: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.transformer = transformer
        self.modes = tuple(modes)
        self.steps = nn.Sequential(*steps)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = self.transformer(input_ids=input_ids, attention_mask=attention_mask)[0].float()
        mask = attention_mask[..., None].float()
        return self.steps(torch.cat([POOLINGS[mode](tokens, mask) for mode in self.modes], dim=1))


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors.float())


def as_configured(transformer: nn.Module, folder: Path, modules: Sequence[Mapping[str, Any]], prompt: str) -> Pooled:
    """Returns the transformer with the steps that follow it in `modules`, the content of the folder's modules.json."""
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= {"Dense", "Normalize"}:
        raise oodbench.InputError(
            f"its modules are {', '.join(kinds)}. Only a Transformer, a Pooling, and then Dense and Normalize are read."
        )
    folders = [folder / module["path"] for module in modules]
    pooling = _config(folders[1])
    if prompt and not pooling.get("include_prompt", True):
        raise oodbench.InputError("its pooling leaves out the prompt's tokens, which is not supported.")
    steps = [_dense(own) if kind == "Dense" else Normalize() for kind, own in zip(kinds[2:], folders[2:], strict=True)]
    return Pooled(transformer, _modes(pooling), steps)


def _config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_bytes())


def _modes(config: Mapping[str, Any]) -> list[str]:
    switched_on = [mode for switch, mode in _SWITCHES.items() if config.get(switch)]
    modes = config.get("pooling_mode") or switched_on or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    unknown = set(modes) - set(POOLINGS)
    if unknown:
        raise oodbench.InputError(f"its pooling '{min(unknown)}' is none of {', '.join(POOLINGS)}.")
    return modes


def _dense(folder: Path) -> nn.Module:
    config = _config(folder)
    activation = config["activation_function"].rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise oodbench.InputError(f"the activation of {folder.name} is none of {', '.join(_ACTIVATIONS)}.")
    linear = nn.Linear(config["in_features"], config["out_features"], config["bias"])
    dense = nn.Sequential(OrderedDict(linear=linear, activation=_ACTIVATIONS[activation]()))
    dense.load_state_dict(load_file(folder / "model.safetensors"))
    return dense
