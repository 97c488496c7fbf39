"""AdamW with AMSGrad and update clipping (Wortsman et al., Stable and Low-Precision Training, NeurIPS 2023)."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

BETAS, EPSILON = (0.9, 0.999), 1e-8


class StableAdamW(torch.optim.Optimizer):
    """A tensor's step shrinks when its gradient is larger than the running second moment expects."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(self._update(parameter, parameter.grad), alpha=group["lr"])

    def _update(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[parameter]
        if not state:
            state.update({name: torch.zeros_like(parameter) for name in ("mean", "square", "largest_square")})
            state["step"] = torch.zeros(())
        state["step"] += 1
        first_bias, second_bias = (1 - beta ** float(state["step"]) for beta in BETAS)
        state["mean"].lerp_(gradient, 1 - BETAS[0])
        state["square"].lerp_(gradient.square(), 1 - BETAS[1])
        torch.maximum(state["largest_square"], state["square"], out=state["largest_square"])
        scale = (state["largest_square"] / second_bias).sqrt() + EPSILON
        surprise = (gradient / scale).square().mean().sqrt().clamp(min=1)
        return state["mean"] / (scale * surprise * first_bias)
