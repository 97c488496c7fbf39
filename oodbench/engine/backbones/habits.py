"""Finds the habits of a user's module that would make a sample's score depend on more than the sample."""

import random
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from oodbench.engine.seeding import seeded
from oodbench.errors import InputError

_DROPOUTS = (
    functional.dropout,
    functional.dropout1d,
    functional.dropout2d,
    functional.dropout3d,
    functional.alpha_dropout,
    functional.feature_alpha_dropout,
    torch.dropout,
)
_REPEATS = 16  # for a module that draws random numbers, since it may act on them only now and then
_TOLERANCE = 1e-4  # of the largest output. Batches of one shape are computed alike to the last bit, or nearly

Forward = Callable[[Tensor], Tensor]


class WithoutDropout(TorchFunctionMode):
    """Inside, dropout does nothing, even where a module forgot to tell it that training is over."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _DROPOUTS:
            return args[0] if args else kwargs["input"]
        if function is functional.scaled_dot_product_attention and "dropout_p" in kwargs:
            kwargs = kwargs | {"dropout_p": 0.0}
        return function(*args, **kwargs)


@dataclass(frozen=True)
class Habits:
    """The quirks of a module that oodbench works around."""

    keeps_dropout: bool = False  # in evaluation mode
    needs_two_samples: bool = False  # as when it squeezes a batch of one


def find_habits(forward: Forward, pair: Tensor) -> Habits:
    """Tries `forward` on a pair of inputs. Raises an error if it is random, or a result depends on the batch."""
    keeps_dropout = _is_random(forward, pair)
    with WithoutDropout() if keeps_dropout else nullcontext(), seeded(0, pair.device):
        if keeps_dropout and _is_random(forward, pair):
            raise InputError(
                "the model is random in evaluation mode, so copies of one sample would get different scores. "
                "Draw its random numbers only `if self.training`."
            )
        first = forward(pair)[0]
        other_company = torch.cat([pair[:1], 3 * pair[1:].square() - 1])
        alone = _alone(forward, pair[:1], first)
        # Another batch size may take another route through the hardware, such as TF32.
        differs_alone = alone is not None and not _same(first, alone, 100 * _TOLERANCE)
        if differs_alone or not _same(first, forward(other_company)[0], _TOLERANCE):
            raise InputError(
                "the model's output for a sample depends on the others in its batch, and so would the sample's score. "
                "Give each BatchNorm running statistics (track_running_stats=True), and normalise by fixed values "
                "or by each sample's own."
            )
    return Habits(keeps_dropout, needs_two_samples=alone is None)


def _is_random(forward: Forward, pair: Tensor) -> bool:
    with seeded(0, pair.device):
        untouched = _next_draws(pair.device)
    with seeded(0, pair.device):
        first = forward(pair)
        draws = _next_draws(pair.device) != untouched
        return not all(_same(first, forward(pair), _TOLERANCE) for _ in range(_REPEATS if draws else 1))


def _next_draws(device: torch.device) -> list[float]:
    return [random.random(), np.random.random(), torch.rand(()).item(), torch.rand((), device=device).item()]


def _alone(forward: Forward, sample: Tensor, expected: Tensor) -> Tensor | None:
    """Returns the output for a batch of one, or None if the module fails on it or loses the batch's axis."""
    try:
        output = forward(sample)
    except (RuntimeError, IndexError, ValueError, InputError):
        return None
    return output[0] if output.shape == (1, *expected.shape) else None


def _same(one: Tensor, other: Tensor, tolerance: float) -> bool:
    scale = float(one.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(one.float(), other.float(), rtol=0, atol=tolerance * scale, equal_nan=True)
