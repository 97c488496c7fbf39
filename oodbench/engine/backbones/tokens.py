"""A user's own model of tokens as a backbone. It reads the arrays that `data/tensors.py` makes of token batches."""

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from oodbench.engine.backbones.modules import ModuleBackbone

USUAL_WIDTH = 512  # for a model that does not say how many tokens it reads
LARGEST_WIDTH = 4096


@dataclass
class TokenBackbone(ModuleBackbone):
    """A module that takes `input_ids` and `attention_mask`, or the ids alone. Its layers keep their names."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        module = super().build(shape, classes)
        if _as_tokens not in module._forward_pre_hooks.values():
            module.register_forward_pre_hook(_as_tokens, with_kwargs=True, prepend=True)
        return module


def token_width(model: nn.Module) -> int:
    """Returns the most tokens that a sample for this model may have."""
    positions = getattr(getattr(model, "config", None), "max_position_embeddings", None)
    return min(positions, LARGEST_WIDTH) if positions and positions > 0 else USUAL_WIDTH


def token_inputs(model: nn.Module) -> list[str]:
    """Returns those of a tokenizer's outputs that the model takes."""
    parameters = inspect.signature(model.forward).parameters
    names = ["input_ids"]
    if "attention_mask" in parameters:
        names.append("attention_mask")
    has_types = getattr(getattr(model, "config", None), "type_vocab_size", 0) > 1  # GPT-2 would take type 0 for a word
    if "token_type_ids" in parameters and has_types:
        names.append("token_type_ids")
    return names


def _as_tokens(model: nn.Module, given: tuple[Tensor], _keywords: Any) -> tuple[tuple[Tensor], dict[str, Tensor]]:
    """Pads to the batch's longest sample. It also takes the blank and random arrays on which a model is tried."""
    shifted_ids, shifted_types = given[0].unbind(1)
    is_first = torch.arange(shifted_ids.shape[1], device=shifted_ids.device) == 0
    is_token = (shifted_ids > 0) | is_first
    inputs = {
        "input_ids": torch.where(is_token, (shifted_ids.long() - 1).clamp(min=0), _padding_id(model)),
        "attention_mask": is_token.long(),
        "token_type_ids": (shifted_types.long() - 1).clamp(min=0),
    }
    if not torch.compiler.is_compiling():  # an exported graph cannot cut by the values
        longest = int(is_token.sum(1).max())
        inputs = {name: values[:, :longest] for name, values in inputs.items()}
    first, *others = token_inputs(model)
    return (inputs[first],), {name: inputs[name] for name in others}


def _padding_id(model: nn.Module) -> int:
    stated = getattr(getattr(model, "config", None), "pad_token_id", None)
    of_embeddings = (getattr(layer, "padding_idx", None) for layer in model.modules())
    return next((number for number in (stated, *of_embeddings) if number is not None), 0)
