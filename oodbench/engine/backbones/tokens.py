"""Token batches as arrays of one shape, and a user's model that reads those.

A sample is 2×width: each token's id plus one, and its type plus one, both followed by zeros.
So a sample is the same array however its batch was padded.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.errors import InputError

USUAL_WIDTH = 512  # for a model that does not say how many tokens it reads
LARGEST_WIDTH = 4096


def token_width(model: nn.Module) -> int:
    """Returns the most tokens that a sample for this model may have."""
    positions = getattr(getattr(model, "config", None), "max_position_embeddings", None)
    return min(positions, LARGEST_WIDTH) if positions and positions > 0 else USUAL_WIDTH


def token_arrays(batch: Mapping[str, Any], width: int) -> np.ndarray:
    """Returns a tokenizer's output as N×2×width float32. Its rows may differ in length, or be padded on either side."""
    arrays = np.zeros((len(batch["input_ids"]), 2, width), np.float32)
    for row, array in enumerate(arrays):
        ids = _row(batch, "input_ids", row)
        is_token = _row(batch, "attention_mask", row) != 0 if "attention_mask" in batch else np.ones(len(ids), bool)
        count = int(is_token.sum())
        if not 0 < count <= width:
            raise InputError(
                f"sample {row} of a batch has {count:,} tokens, and the model takes 1 to {width:,}. "
                f"Tokenize with truncation=True and a max_length of at most {width}."
            )
        array[0, :count] = ids[is_token] + 1
        array[1, :count] = _row(batch, "token_type_ids", row)[is_token] + 1 if "token_type_ids" in batch else 1
    return arrays


def _row(batch: Mapping[str, Any], key: str, row: int) -> np.ndarray:
    return torch.as_tensor(batch[key][row]).cpu().numpy()


def read_token_arrays(model: nn.Module) -> nn.Module:
    """Makes a model that takes `input_ids` and `attention_mask` take `token_arrays` instead, and returns it.

    It is changed in place, and its layers keep their names.
    """
    model.register_forward_pre_hook(_as_keywords, with_kwargs=True)
    return model


def _as_keywords(model: nn.Module, given: tuple[Tensor], _keywords: Any) -> tuple[tuple[()], dict[str, Tensor]]:
    """Pads to the batch's longest sample. It also takes the blank and random arrays on which a model is tried."""
    shifted_ids, types = given[0].unbind(1)
    is_token = shifted_ids > 0
    is_token[:, 0] = True
    longest = int(is_token.sum(1).max())
    padding = getattr(getattr(model, "config", None), "pad_token_id", None) or 0
    ids = torch.where(is_token, (shifted_ids.long() - 1).clamp(min=0), padding)
    keywords = {"input_ids": ids[:, :longest], "attention_mask": is_token[:, :longest].long()}
    if (types >= 2).any():
        keywords["token_type_ids"] = (types[:, :longest].long() - 1).clamp(min=0)
    return (), keywords
